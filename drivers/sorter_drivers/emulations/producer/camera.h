/* An emulated camera: its registers, and the buffers that a consumer has lent it. */
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_CAMERAS = 64, MAX_REGISTERS = 128, XML_ADDRESS = 0x10000 };

/* The registers that do something, 8 bytes each. They come first in camera.xml.j2 too. */
enum {
    ACQUIRING, TRIGGER_MODE, TRIGGER_SOURCE, TRIGGER_SOFTWARE, LATCH, LATCHED, FRAME_RATE,
    WIDTH, HEIGHT,
};
enum { SOFTWARE = 99 }; /* a trigger source; the others are lines, by number */

typedef union { int64_t whole; double real; } Register;

typedef struct Buffer {
    char *memory;
    size_t size, filled;
    void *user;
    uint64_t frame_id, ticks;
    uint8_t incomplete;
    struct Buffer *next;
} Buffer;

typedef struct { Buffer *first, *last; } Queue;

/* What Python sets and reads in place. `Controls` in gentl_camera.py mirrors it. */
typedef struct {
    int64_t plugged;
    int64_t hidden;   /* until the producer is next initialised */
    int64_t busy;     /* another program has it open */
    int64_t garbled;  /* its errors' texts are not UTF-8 */
    int64_t on_usb;
    int64_t padding;
    int64_t lose, spoil, cut; /* so many of the next frames: unsent, incomplete, silently short */
    int64_t stuck;    /* a register that ignores writes, or -1 */
    int64_t frame_id; /* the next */
    int64_t software_triggers, overruns;
    int64_t tick_hz, clock_offset_ns;
    double drift;
    Register registers[MAX_REGISTERS];
} Controls;

typedef struct {
    Controls controls;
    char serial[64], *xml;
    int open, broken, streaming; /* broken: unplugged since it was opened */
    Queue empty, filled;
    pthread_cond_t arrived;
    const char *reel; /* frames that it serves in turn */
    size_t reel_frames, frame_bytes, turn;
    int paced; /* a thread serves the reel while it runs free */
    char device, stream, event, remote; /* their addresses are GenTL's handles */
} Camera;

extern Camera cameras[MAX_CAMERAS];
extern pthread_mutex_t lock; /* over everything */

void put(Queue *queue, Buffer *buffer);
Buffer *take(Queue *queue);
void write_register(Camera *camera, int index, Register value);
int64_t monotonic_ns(void);
