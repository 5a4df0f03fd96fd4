/* The C interface. `docs/cpp.md` is the manual.
 *
 * A function that can fail returns false or NULL, and edgesift_error() then has the cause. Text is UTF-8.
 */
#ifndef EDGESIFT_H
#define EDGESIFT_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's last failed call failed. */
const char* edgesift_error(void);

typedef enum {
  EDGESIFT_FLOAT32, /* mono audio from -1 to 1 */
  EDGESIFT_INT16,   /* mono PCM */
  EDGESIFT_RGB,     /* upright pictures, a byte for each channel */
  EDGESIFT_BGR,
  EDGESIFT_RGBA,
  EDGESIFT_BGRA,
} edgesift_format;

/* A view of the caller's memory, which is read only during the call. */
typedef struct {
  edgesift_format format;
  const void* data;
  size_t bytes;
  int sample_rate;   /* audio: it must be the filter's */
  int width, height; /* pictures */
  size_t row_bytes;  /* pictures: 0 where rows have no padding */
} edgesift_sample;

typedef struct {
  float score;
  bool forward;
} edgesift_decision;

/* Any number of threads may share a filter. Streams and cascades keep what they need of it. */
typedef struct edgesift_filter edgesift_filter;

/* Loads the folder that `edgesift export --for mobile` wrote, and checks its conformance vectors. */
edgesift_filter* edgesift_filter_open(const char* folder);
void edgesift_filter_close(edgesift_filter* filter);
double edgesift_filter_threshold(const edgesift_filter* filter);
/* 0 for a filter of pictures. */
int edgesift_filter_sample_rate(const edgesift_filter* filter);
/* A clip longer than the filter's window gets the score of its best window. */
bool edgesift_filter_decide(const edgesift_filter* filter, const edgesift_sample* sample, edgesift_decision* decision);
/* For an app that makes the call itself: the request's `media`, which is WAV, or a picture that is `fitted`.
 * It is valid until this thread's next call of this function. */
const void* edgesift_filter_encode(const edgesift_filter* filter, const edgesift_sample* sample, size_t* bytes);

/* As in `docs/streams.md`. Start from edgesift_stream_defaults(). */
typedef struct {
  double before, after;                        /* audio; NAN means a quarter of a window */
  double frame_rate, gap, longest, min_change; /* video */
} edgesift_stream_options;

edgesift_stream_options edgesift_stream_defaults(void);

/* Times are seconds into the stream. `sample` is valid during the callback. */
typedef struct {
  double start, end;
  float score;
  edgesift_sample sample;
} edgesift_event;

/* For one thread at a time. The callback runs inside the call that completes an event. */
typedef struct edgesift_stream edgesift_stream;

/* `options` may be NULL. */
edgesift_stream* edgesift_stream_open(const edgesift_filter* filter, const edgesift_stream_options* options,
                                      void (*on_event)(const edgesift_event* event, void* user), void* user);
/* Takes a chunk of any size, or the next frame. */
bool edgesift_stream_feed(edgesift_stream* stream, const edgesift_sample* sample);
/* Takes a frame with its own time, for sources with no steady rate. */
bool edgesift_stream_feed_at(edgesift_stream* stream, const edgesift_sample* frame, double seconds);
/* Ends the input here, which completes the event that is under way. What is fed next starts afresh. */
bool edgesift_stream_reset(edgesift_stream* stream);
/* Resets it, and frees it. */
void edgesift_stream_close(edgesift_stream* stream);

/* The rest is in the library edgesift_cascade, which needs gRPC. */

typedef enum { EDGESIFT_FILTERED, EDGESIFT_ANSWERED, EDGESIFT_QUEUED, EDGESIFT_FAILED } edgesift_status;

/* No string is NULL. They are valid during the callback, or until this thread's next call to a cascade. */
typedef struct {
  edgesift_status status;
  const char *key, *event_id;
  float score;
  double start, end; /* of a stream's event; else NAN */
  const char *label, *model_version;
  float confidence;
  bool unsure;
  bool stale; /* the filter was distilled from another cloud model than the one that answered */
  const char* error;
} edgesift_result;

/* Zero is the default of every field but `server`, `outbox` and `on_result`. */
typedef struct {
  const char* server; /* HOST:PORT; reached over TLS unless it is on loopback and there is no `ca` */
  const char* outbox; /* a folder for what waits to be sent */
  /* Gets every answer that no `classify` call is waiting for, on the sender's thread. */
  void (*on_result)(const edgesift_result* result, void* user);
  void* user;
  const char* token;
  const char* ca; /* a PEM file; by default, gRPC's roots */
  bool insecure;  /* allows a server elsewhere without TLS */
  size_t max_outbox_bytes;
} edgesift_cascade_options;

/* Any number of threads may share a cascade. */
typedef struct edgesift_cascade edgesift_cascade;

edgesift_cascade* edgesift_cascade_open(const edgesift_filter* filter, const edgesift_cascade_options* options);
/* What waits stays in the outbox. Not for use inside `on_result`. */
void edgesift_cascade_close(edgesift_cascade* cascade);
/* A candidate is on disk when this returns. It never waits for the network. `key` may be NULL. */
bool edgesift_cascade_submit(edgesift_cascade* cascade, const edgesift_sample* sample, const char* key,
                             edgesift_result* result);
/* The same, but it waits up to `seconds` for the answer. */
bool edgesift_cascade_classify(edgesift_cascade* cascade, const edgesift_sample* sample, const char* key,
                               double seconds, edgesift_result* result);
/* A stream whose events are submitted. Close it before the cascade. */
edgesift_stream* edgesift_cascade_stream(edgesift_cascade* cascade, const edgesift_stream_options* options,
                                         const char* key);
/* Waits for the outbox to empty. If it does not, edgesift_error() says why. */
bool edgesift_cascade_flush(edgesift_cascade* cascade, double seconds);
size_t edgesift_cascade_waiting(const edgesift_cascade* cascade);

#ifdef __cplusplus
}
#endif
#endif
