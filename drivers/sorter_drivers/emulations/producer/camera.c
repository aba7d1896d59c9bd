/* What the emulated cameras do, and the calls by which Python works them. */
#include "camera.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECOND 1000000000LL

Camera cameras[MAX_CAMERAS];
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void put(Queue *queue, Buffer *buffer) {
    buffer->next = NULL;
    if (queue->first) queue->last->next = buffer;
    else queue->first = buffer;
    queue->last = buffer;
}

Buffer *take(Queue *queue) {
    Buffer *buffer = queue->first;
    if (buffer) queue->first = buffer->next;
    return buffer;
}

int64_t monotonic_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int64_t clock_ns(const Controls *own) {
    int64_t now = monotonic_ns();
    return now + (int64_t)(now * own->drift) + own->clock_offset_ns;
}

static int64_t ticks(const Controls *own, int64_t ns) {
    return ns / SECOND * own->tick_hz + ns % SECOND * own->tick_hz / SECOND;
}

static int spend(int64_t *count) { return *count > 0 && (*count)--; }

static int send_frame(Camera *camera, const char *frame, size_t size, int64_t started_ns) {
    Controls *own = &camera->controls;
    if (camera->broken || !camera->streaming || !own->registers[ACQUIRING].whole) return 0;
    int64_t frame_id = own->frame_id++;
    if (spend(&own->lose)) return 0;
    Buffer *buffer = take(&camera->empty);
    if (!buffer) {
        own->overruns++;
        return 0;
    }
    buffer->incomplete = spend(&own->spoil) || size > buffer->size;
    buffer->filled = size > buffer->size ? buffer->size : spend(&own->cut) ? size / 2 : size;
    memcpy(buffer->memory, frame, buffer->incomplete ? buffer->filled / 2 : buffer->filled);
    buffer->frame_id = frame_id;
    buffer->ticks = ticks(own, started_ns < 0 ? clock_ns(own) : started_ns);
    put(&camera->filled, buffer);
    pthread_cond_signal(&camera->arrived);
    return 1;
}

static int serve_reel(Camera *camera) {
    if (!camera->reel_frames || !camera->controls.registers[ACQUIRING].whole) return 0;
    const char *frame = camera->reel + camera->turn++ % camera->reel_frames * camera->frame_bytes;
    return send_frame(camera, frame, camera->frame_bytes, -1);
}

static int waits_for(const Camera *camera, int source) {
    const Register *registers = camera->controls.registers;
    return registers[TRIGGER_MODE].whole && registers[TRIGGER_SOURCE].whole == source;
}

void write_register(Camera *camera, int index, Register value) {
    Controls *own = &camera->controls;
    if (index == LATCH) {
        own->registers[LATCHED].whole = ticks(own, clock_ns(own));
    } else if (index == TRIGGER_SOFTWARE) {
        own->software_triggers += waits_for(camera, SOFTWARE);
        if (waits_for(camera, SOFTWARE)) serve_reel(camera);
    } else if (index != own->stuck) {
        own->registers[index] = value;
    }
}

static void *run_free(void *argument) {
    Camera *camera = argument;
    const Register *registers = camera->controls.registers;
    int64_t due = monotonic_ns();
    pthread_mutex_lock(&lock);
    while (camera->reel_frames) {
        int running = registers[ACQUIRING].whole && !registers[TRIGGER_MODE].whole;
        if (running) serve_reel(camera);
        due += running ? SECOND / registers[FRAME_RATE].real : SECOND / 50;
        pthread_mutex_unlock(&lock);
        struct timespec until = {due / SECOND, due % SECOND};
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
        pthread_mutex_lock(&lock);
    }
    camera->paced = 0;
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Gives NULL when there is no room for another. It starts unplugged. */
Camera *camera_new(const char *serial, const char *xml) {
    pthread_mutex_lock(&lock);
    Camera *camera = cameras;
    while (camera < cameras + MAX_CAMERAS && (camera->serial[0] || camera->open)) camera++;
    if (camera == cameras + MAX_CAMERAS) {
        camera = NULL;
    } else {
        pthread_condattr_t attributes;
        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        pthread_cond_init(&camera->arrived, &attributes);
        camera->controls = (Controls){.stuck = -1};
        snprintf(camera->serial, sizeof camera->serial, "%s", serial);
        free(camera->xml);
        camera->xml = strdup(xml);
    }
    pthread_mutex_unlock(&lock);
    return camera;
}

void camera_unplug(Camera *camera, int for_good) {
    pthread_mutex_lock(&lock);
    camera->controls.plugged = 0;
    camera->broken = 1;
    if (for_good) camera->serial[0] = camera->reel_frames = 0;
    pthread_mutex_unlock(&lock);
}

/* The caller keeps `frames` alive. */
void camera_load(Camera *camera, const char *frames, size_t count, size_t frame_bytes) {
    pthread_t thread;
    pthread_mutex_lock(&lock);
    camera->reel = frames;
    camera->reel_frames = count;
    camera->frame_bytes = frame_bytes;
    camera->turn = 0;
    if (!camera->paced && !pthread_create(&thread, NULL, run_free, camera)) {
        camera->paced = 1;
        pthread_detach(thread);
    }
    pthread_mutex_unlock(&lock);
}

int camera_push(Camera *camera, const char *frame, size_t size, int64_t started_ns) {
    pthread_mutex_lock(&lock);
    int sent = send_frame(camera, frame, size, started_ns);
    pthread_mutex_unlock(&lock);
    return sent;
}

int camera_pulse(Camera *camera, int line) {
    pthread_mutex_lock(&lock);
    int sent = waits_for(camera, line) && serve_reel(camera);
    pthread_mutex_unlock(&lock);
    return sent;
}
