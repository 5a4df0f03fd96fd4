/* Drives the C interface by the commands that tests/clients/driving.py describes. */
#define _POSIX_C_SOURCE 200809L
#include <edgesift.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static edgesift_filter* filter;
static edgesift_stream* stream;
static char* words[16];

static bool is(const char* command) { return !strcmp(words[0], command); }
static bool ok(void) { return printf("ok\n"); }

static edgesift_sample sample_at(char** word) {
  static const char* formats[] = {"float32", "int16", "rgb", "bgr", "rgba", "bgra"};
  static void* data;
  FILE* file = fopen(word[0], "rb");
  fseek(file, 0, SEEK_END);
  edgesift_sample sample = {.bytes = ftell(file),
                            .sample_rate = atoi(word[2]),
                            .width = atoi(word[2]),
                            .height = atoi(word[3]),
                            .row_bytes = atoi(word[4])};
  rewind(file);
  sample.data = data = realloc(data, sample.bytes + 1);
  sample.bytes = fread(data, 1, sample.bytes, file);
  fclose(file);
  while (strcmp(formats[sample.format], word[1])) sample.format++;
  return sample;
}

static void on_event(const edgesift_event* event, void* user) {
  printf("event\t%.9g\t%.9g\t%.9g\n", event->start, event->end, event->score);
}

static bool feed(edgesift_sample sample, size_t chunk) {
  for (size_t rest = sample.bytes; rest; rest -= sample.bytes, sample.data = (const char*)sample.data + sample.bytes) {
    sample.bytes = chunk && chunk < rest ? chunk : rest;
    if (!edgesift_stream_feed(stream, &sample)) return false;
  }
  return ok();
}

static bool decide(edgesift_sample sample, int times) {
  edgesift_decision decision = {0};
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int at = 0; at < times; at++)
    if (!edgesift_filter_decide(filter, &sample, &decision)) return false;
  clock_gettime(CLOCK_MONOTONIC, &end);
  const double seconds = (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9) / times;
  return printf("ok\t%.9g\t%d\t%.9g\n", decision.score, decision.forward, seconds);
}

static bool encode(edgesift_sample sample) {
  size_t bytes;
  const unsigned char* media = edgesift_filter_encode(filter, &sample, &bytes);
  if (!media) return false;
  printf("ok\t");
  while (bytes--) printf("%02x", *media++);
  return printf("\n");
}

#ifdef WITH_CASCADE
static edgesift_cascade* cascade;

static void print_result(const edgesift_result* result, void* tag) {
  static const char* statuses[] = {"filtered", "answered", "queued", "failed"};
  printf("%s\t%s\t%s\t%s\t%.9g\t%s\t%.9g\t%s\n", (char*)tag, statuses[result->status], result->key, result->event_id,
         result->score, result->label, result->start, result->error);
}

static edgesift_sample shared;

static void* call(void* key) {
  edgesift_result result;
  if (edgesift_cascade_classify(cascade, &shared, key, 60, &result)) print_result(&result, "caller");
  return NULL;
}

static bool crowd(void) {
  char keys[16][12];
  pthread_t threads[16];
  shared = sample_at(words + 1);
  for (int at = 0; at < 16; at++) {
    sprintf(keys[at], "%d", at);
    pthread_create(&threads[at], NULL, call, keys[at]);
  }
  for (int at = 0; at < 16; at++) pthread_join(threads[at], NULL);
  return ok();
}

static bool run_cascade(void) {
  if (is("crowd")) return crowd();
  if (is("cascade")) {
    edgesift_cascade_options options = {words[1], words[2], print_result, "late",
                                        words[3], words[4], false,        atoi(words[5])};
    return (cascade = edgesift_cascade_open(filter, &options)) && ok();
  }
  if (is("listen")) return (stream = edgesift_cascade_stream(cascade, NULL, words[1])) && ok();
  if (is("flush")) {
    const bool empty = edgesift_cascade_flush(cascade, atof(words[1]));
    return printf("ok\t%zu\t%s\n", edgesift_cascade_waiting(cascade), empty ? "" : edgesift_error());
  }
  edgesift_result result;
  const edgesift_sample sample = sample_at(words + 3);
  const bool done = is("submit") ? edgesift_cascade_submit(cascade, &sample, words[1], &result)
                                 : edgesift_cascade_classify(cascade, &sample, words[1], atof(words[2]), &result);
  if (done) print_result(&result, "ok");
  return done;
}
#else
static bool run_cascade(void) { abort(); }
#endif

static bool run(void) {
  if (is("variable")) return printf("ok\t%s\n", getenv(words[1]) ? getenv(words[1]) : "");
  if (is("load")) return (filter = edgesift_filter_open(words[1])) && ok();
  if (is("decide")) return decide(sample_at(words + 2), atoi(words[1]));
  if (is("encode")) return encode(sample_at(words + 1));
  if (is("stream")) return (stream = edgesift_stream_open(filter, NULL, on_event, NULL)) && ok();
  if (is("feed")) return feed(sample_at(words + 2), atoi(words[1]));
  if (is("reset")) return edgesift_stream_reset(stream) && ok();
  return run_cascade();
}

int main(void) {
  static char line[1 << 16];
  setvbuf(stdout, NULL, _IOLBF, 0);
  while (fgets(line, sizeof line, stdin)) {
    int count = 0;
    for (char* next = line; *next; *next++ = 0) words[count++] = next, next += strcspn(next, "\t\n");
    if (!run()) printf("error\t%s\n", edgesift_error());
  }
  edgesift_stream_close(stream);
#ifdef WITH_CASCADE
  edgesift_cascade_close(cascade);
#endif
  edgesift_filter_close(filter);
}
