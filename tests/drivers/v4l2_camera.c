/* A UVC webcam beneath real OpenCV, by LD_PRELOAD: 160 x 120 BGR at 50 frames a second.
   Each frame begins with its own timestamp in ns. WEBCAM is its path, and UNPLUGGED removes it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { WIDTH = 160, HEIGHT = 120, BYTES = WIDTH * HEIGHT * 3, BUFFERS = 10, PERIOD = 20000000 };
static int camera = -1, queue[BUFFERS], first, last;
static char *buffers[BUFFERS];
static int64_t due;
static struct { unsigned id; int value, needs, to_be; } controls[] = {
    {V4L2_CID_EXPOSURE_AUTO, V4L2_EXPOSURE_APERTURE_PRIORITY, -1, 0},
    {V4L2_CID_EXPOSURE_ABSOLUTE, 156, 0, V4L2_EXPOSURE_MANUAL},
    {V4L2_CID_AUTO_WHITE_BALANCE, 1, -1, 0},
    {V4L2_CID_WHITE_BALANCE_TEMPERATURE, 4000, 2, 0},
    {V4L2_CID_FOCUS_AUTO, 1, -1, 0},
    {V4L2_CID_FOCUS_ABSOLUTE, 30, 4, 0},
};

static int64_t now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static int fail(int why) { return errno = why, -1; }

static int next_frame(int64_t at) {
    struct itimerspec when = {.it_value = {at / 1000000000, at % 1000000000}};
    return due = at, timerfd_settime(camera, TFD_TIMER_ABSTIME, &when, 0);
}

int open(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int mode = va_arg(more, int);
    va_end(more);
    if (strcmp(path, getenv("WEBCAM"))) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    return camera = timerfd_create(CLOCK_MONOTONIC, 0);
}
int open64(const char *, int, ...) __attribute__((alias("open")));

void *mmap(void *at, size_t length, int access, int flags, int fd, off_t offset) {
    if (fd < 0 || fd != camera) return (void *)syscall(SYS_mmap, at, length, access, flags, fd, offset);
    return buffers[offset] = mmap(0, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

static int control(unsigned request, struct v4l2_control *asked) {
    for (unsigned n = 0; n < sizeof controls / sizeof *controls; n++) {
        if (controls[n].id != asked->id) continue;
        int needs = controls[n].needs;
        if (request == VIDIOC_G_CTRL) asked->value = controls[n].value;
        if (request != VIDIOC_S_CTRL) return 0;
        if (needs >= 0 && controls[needs].value != controls[n].to_be) return fail(EACCES);
        return controls[n].value = asked->value, 0;
    }
    return fail(EINVAL);
}

int ioctl(int fd, unsigned long request, void *argument) {
    if (fd != camera) return syscall(SYS_ioctl, fd, request, argument);
    if (getenv("UNPLUGGED")) return fail(ENODEV);
    struct v4l2_buffer *buffer = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE;
        return 0;
    case VIDIOC_G_FMT: case VIDIOC_S_FMT:
        ((struct v4l2_format *)argument)->fmt.pix = (struct v4l2_pix_format){
            WIDTH, HEIGHT, V4L2_PIX_FMT_BGR24, V4L2_FIELD_NONE, WIDTH * 3, BYTES};
        return 0;
    case VIDIOC_G_PARM: case VIDIOC_S_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 50};
        return 0;
    case VIDIOC_QUERYCTRL: case VIDIOC_G_CTRL: case VIDIOC_S_CTRL: return control(request, argument);
    case VIDIOC_REQBUFS: case VIDIOC_STREAMOFF: return first = last = 0;
    case VIDIOC_QUERYBUF: return buffer->length = BYTES, buffer->m.offset = buffer->index, 0;
    case VIDIOC_QBUF: return queue[last++ % BUFFERS] = buffer->index, 0;
    case VIDIOC_STREAMON: return next_frame(now() / 1000 * 1000 + PERIOD);
    case VIDIOC_DQBUF:
        if (now() < due || first == last) return fail(EAGAIN);
        buffer->index = queue[first++ % BUFFERS];
        buffer->length = buffer->bytesused = BYTES;
        buffer->timestamp = (struct timeval){due / 1000000000, due % 1000000000 / 1000};
        memcpy(buffers[buffer->index], &due, sizeof due);
        return next_frame(due + PERIOD);
    }
    return fail(EINVAL);
}
