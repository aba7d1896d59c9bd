/* As much of GenTL 1.5 as a consumer needs: one interface, and on it the emulated cameras. */
#include "camera.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OK = 0, NOT_IMPLEMENTED = -1003, IN_USE = -1004, ACCESS_DENIED = -1005, BAD_HANDLE = -1006,
    BAD_ID = -1007, IO = -1010, TIMEOUT = -1011, BAD_ADDRESS = -1015, TOO_SMALL = -1016,
};
enum { STRING = 1, INT32 = 5, UINT64 = 8, BOOL8 = 11, SIZET = 12 };
enum { EVENT_NEW_BUFFER = 1 };

/* Every question ends in the same three arguments. */
#define ANSWER int32_t *type, void *out, size_t *size
#define TEXT(value) answer(type, out, size, STRING, value, strlen(value) + 1)
#define NUMBER(kind, c_type, value) answer(type, out, size, kind, &(c_type){value}, sizeof(c_type))
#define LOCKED(step) (pthread_mutex_lock(&lock), step, pthread_mutex_unlock(&lock))

static char system_handle, interface_handle;
static int initialised, listed;
static Camera *list[MAX_CAMERAS];
static __thread int last_error;

static int fail(int error) { return last_error = error; }

static int answer(ANSWER, int kind, const void *value, size_t length) {
    if (out && *size < length) return fail(TOO_SMALL);
    if (out) memcpy(out, value, length);
    if (type) *type = kind;
    *size = length;
    return OK;
}

static Camera *owner(const void *handle) {
    size_t index = ((uintptr_t)handle - (uintptr_t)cameras) / sizeof(Camera);
    return index < MAX_CAMERAS ? &cameras[index] : NULL;
}

static Camera *remote(const void *port) {
    Camera *camera = owner(port);
    return camera && port == &camera->remote ? camera : NULL;
}

static Camera *named(const char *id) {
    for (int n = 0; n < listed; n++)
        if (!strcmp(list[n]->serial, id)) return list[n];
    return NULL;
}

/* The library, its system and its interface */

int GCInitLib(void) {
    if (initialised) return fail(IN_USE);
    for (int n = 0; n < MAX_CAMERAS; n++) cameras[n].controls.hidden = 0;
    initialised = 1;
    return OK;
}

int GCCloseLib(void) { return initialised = listed = 0; }

int GCGetLastError(int *error, char *out, size_t *size) {
    int32_t *type = NULL;
    const char *text = last_error == IO ? "no answer" : "refused";
    for (int n = 0; n < MAX_CAMERAS; n++)
        if (cameras[n].serial[0] && cameras[n].controls.garbled && last_error != NOT_IMPLEMENTED)
            text = "\xc0\xfe\xb4";
    *error = last_error;
    return TEXT(text);
}

int GCGetInfo(int what, ANSWER) { return what < 8 ? TEXT("Emulated") : fail(NOT_IMPLEMENTED); }
int TLOpen(void **handle) { return *handle = &system_handle, OK; }
int TLClose(void *handle) { return OK; }
int TLGetInfo(void *handle, int what, ANSWER) { return GCGetInfo(what, type, out, size); }
int TLUpdateInterfaceList(void *handle, uint8_t *changed, uint64_t timeout_ms) { return OK; }
int TLGetNumInterfaces(void *handle, uint32_t *count) { return *count = 1, OK; }
int TLGetInterfaceInfo(void *handle, const char *id, int what, ANSWER) { return TEXT("bus"); }
int TLOpenInterface(void *tl, const char *id, void **out) { return *out = &interface_handle, OK; }
int IFClose(void *handle) { return OK; }
int IFGetInfo(void *handle, int what, ANSWER) { return TEXT("bus"); }
int IFGetNumDevices(void *handle, uint32_t *count) { return *count = listed, OK; }

int TLGetInterfaceID(void *handle, uint32_t index, char *out, size_t *size) {
    return IFGetInfo(handle, 0, NULL, out, size);
}

int IFUpdateDeviceList(void *handle, uint8_t *changed, uint64_t timeout_ms) {
    listed = 0;
    for (Camera *camera = cameras; camera < cameras + MAX_CAMERAS; camera++)
        if (camera->controls.plugged && !camera->controls.hidden) list[listed++] = camera;
    return OK;
}

/* Devices */

int DevGetInfo(void *handle, int what, ANSWER) {
    Camera *camera = owner(handle);
    if (!camera) return fail(BAD_HANDLE);
    switch (what) {
    case 0: case 4: case 7: return TEXT(camera->serial); /* id, display name, serial number */
    case 1: return TEXT("sorter");
    case 2: return TEXT("Emulated");
    case 3: return TEXT(camera->controls.on_usb ? "U3V" : "GEV");
    default: return fail(NOT_IMPLEMENTED);
    }
}

int IFGetDeviceID(void *handle, uint32_t index, char *out, size_t *size) {
    return index < (uint32_t)listed ? DevGetInfo(list[index], 0, NULL, out, size) : fail(BAD_ID);
}

int IFGetDeviceInfo(void *handle, const char *id, int what, ANSWER) {
    return DevGetInfo(named(id), what, type, out, size);
}

int IFOpenDevice(void *handle, const char *id, int access, void **out) {
    Camera *camera = named(id);
    if (!camera || !camera->controls.plugged) return fail(BAD_ID);
    if (camera->open || camera->controls.busy) return fail(ACCESS_DENIED);
    LOCKED((camera->open = 1, camera->broken = 0));
    return *out = &camera->device, OK;
}

int DevClose(void *handle) { return owner(handle)->open = 0; }
int DevGetPort(void *handle, void **out) { return *out = &owner(handle)->remote, OK; }
int DevGetNumDataStreams(void *handle, uint32_t *count) { return *count = 1, OK; }

int DevGetDataStreamID(void *handle, uint32_t index, char *out, size_t *size) {
    return DevGetInfo(handle, 0, NULL, out, size);
}

int DevOpenDataStream(void *handle, const char *id, void **out) {
    return *out = &owner(handle)->stream, OK;
}

/* Ports. Only a camera's own has registers, but harvesters wants a description from each. */

static const char *description(const void *port) {
    if (remote(port)) return remote(port)->xml;
    return "<?xml version='1.0' encoding='utf-8'?>"
           "<RegisterDescription ModelName='Emulated' VendorName='sorter' StandardNameSpace='None'"
           " SchemaMajorVersion='1' SchemaMinorVersion='1' SchemaSubMinorVersion='0'"
           " MajorVersion='1' MinorVersion='0' SubMinorVersion='0'"
           " ProductGuid='5d1c0a52-7be1-4a0e-9c53-0f2f6a1e7c03'"
           " VersionGuid='5d1c0a52-7be1-4a0e-9c53-0f2f6a1e7c04'"
           " xmlns='http://www.genicam.org/GenApi/Version_1_1'>"
           "<Category Name='Root'/><Port Name='Device'/></RegisterDescription>";
}

int GCGetPortInfo(void *port, int what, ANSWER) {
    return what < 5 || what > 10 ? TEXT("Device") : NUMBER(BOOL8, uint8_t, what < 9 && what != 6);
}

int GCGetNumPortURLs(void *port, uint32_t *count) {
    return port ? (*count = 1, OK) : fail(BAD_HANDLE);
}

int GCGetPortURLInfo(void *port, uint32_t index, int what, ANSWER) {
    char url[64];
    if (what) return fail(NOT_IMPLEMENTED);
    snprintf(url, sizeof url, "local:camera.xml;%x;%zx", XML_ADDRESS, strlen(description(port)));
    return TEXT(url);
}

static int reach(Camera *camera, uint64_t address, size_t size) {
    if (!camera || camera->broken) return fail(IO);
    return size == 8 && address % 8 == 0 && address / 8 < MAX_REGISTERS ? OK : fail(BAD_ADDRESS);
}

int GCReadPort(void *port, uint64_t address, void *out, size_t *size) {
    Camera *camera = remote(port);
    if (address == XML_ADDRESS && *size <= strlen(description(port)))
        return memcpy(out, description(port), *size), OK;
    if (reach(camera, address, *size)) return last_error;
    LOCKED(memcpy(out, &camera->controls.registers[address / 8], 8));
    return OK;
}

int GCWritePort(void *port, uint64_t address, const void *in, size_t *size) {
    Register value;
    if (reach(remote(port), address, *size)) return last_error;
    memcpy(&value, in, 8);
    LOCKED(write_register(remote(port), address / 8, value));
    return OK;
}

/* The stream. As on a real bus, it only falls silent when the camera goes. */

int DSAnnounceBuffer(void *stream, void *memory, size_t size, void *user, Buffer **out) {
    *out = malloc(sizeof(Buffer));
    **out = (Buffer){.memory = memory, .size = size, .user = user};
    return OK;
}

int DSRevokeBuffer(void *stream, Buffer *buffer, void **memory, void **user) {
    if (memory) *memory = buffer->memory;
    if (user) *user = buffer->user;
    return free(buffer), OK;
}

int DSQueueBuffer(void *stream, Buffer *buffer) {
    return LOCKED(put(&owner(stream)->empty, buffer));
}

int DSStartAcquisition(void *stream, int flags, uint64_t count) {
    return LOCKED(owner(stream)->streaming = 1);
}

int DSStopAcquisition(void *stream, int flags) { return LOCKED(owner(stream)->streaming = 0); }
int DSClose(void *stream) { return DSStopAcquisition(stream, 0); }

int DSFlushQueue(void *stream, int operation) {
    return LOCKED(owner(stream)->empty = owner(stream)->filled = (Queue){0});
}

int DSGetBufferInfo(void *stream, Buffer *buffer, int what, ANSWER) {
    const Controls *own = &owner(stream)->controls;
    switch (what) {
    case 1: return NUMBER(SIZET, size_t, buffer->size);
    case 3: return NUMBER(UINT64, uint64_t, buffer->ticks);
    case 7: return NUMBER(BOOL8, uint8_t, buffer->incomplete);
    case 9: return NUMBER(SIZET, size_t, buffer->filled);
    case 10: return NUMBER(SIZET, size_t, own->registers[WIDTH].whole);
    case 11: return NUMBER(SIZET, size_t, own->registers[HEIGHT].whole);
    case 14: return NUMBER(SIZET, size_t, own->padding);
    case 16: return NUMBER(UINT64, uint64_t, buffer->frame_id);
    default: return fail(NOT_IMPLEMENTED);
    }
}

int GCRegisterEvent(void *source, int kind, void **out) {
    if (kind != EVENT_NEW_BUFFER) return fail(NOT_IMPLEMENTED);
    return *out = &owner(source)->event, OK;
}

int GCUnregisterEvent(void *source, int kind) { return OK; }
int EventFlush(void *event) { return LOCKED(owner(event)->filled = (Queue){0}); }

int EventGetInfo(void *event, int what, ANSWER) {
    if (what == 0) return NUMBER(INT32, int32_t, EVENT_NEW_BUFFER);
    return what < 3 ? fail(NOT_IMPLEMENTED) : NUMBER(SIZET, size_t, 2 * sizeof(void *));
}

int EventGetData(void *event, void **out, size_t *size, uint64_t timeout_ms) {
    Camera *camera = owner(event);
    int64_t end = monotonic_ns() + (int64_t)(uint32_t)timeout_ms * 1000000;
    struct timespec until = {end / 1000000000, end % 1000000000};
    pthread_mutex_lock(&lock);
    while (!camera->filled.first && !pthread_cond_timedwait(&camera->arrived, &lock, &until)) {}
    Buffer *buffer = take(&camera->filled);
    pthread_mutex_unlock(&lock);
    if (!buffer) return fail(TIMEOUT);
    out[0] = buffer;
    out[1] = buffer->user;
    return OK;
}

/* A consumer wants these to exist. */
#define ABSENT(name) int name(void) { return fail(NOT_IMPLEMENTED); }
ABSENT(GCGetPortURL) ABSENT(GCReadPortStacked) ABSENT(GCWritePortStacked) ABSENT(IFGetParentTL)
ABSENT(DevGetParentIF) ABSENT(DSGetParentDev) ABSENT(DSGetInfo) ABSENT(DSAllocAndAnnounceBuffer)
ABSENT(DSGetBufferID) ABSENT(DSGetBufferChunkData) ABSENT(DSGetNumBufferParts)
ABSENT(DSGetBufferPartInfo) ABSENT(EventGetDataInfo) ABSENT(EventKill) ABSENT(DSGetNumFlows)
ABSENT(DSAnnounceCompositeBuffer) ABSENT(DSGetFlowInfo) ABSENT(DSGetNumBufferSegments)
ABSENT(DSGetBufferSegmentInfo)
