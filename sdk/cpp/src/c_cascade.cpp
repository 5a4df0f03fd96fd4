#include "c_api.hpp"
#include "edgesift/cascade.hpp"

using namespace edgesift;

struct edgesift_cascade : Cascade {
  using Cascade::Cascade;
};

static const char* or_empty(const char* text) { return text ? text : ""; }

static edgesift_result to_c(const Result& result) {
  return {static_cast<edgesift_status>(result.status),
          result.key.c_str(),
          result.event_id.c_str(),
          result.score,
          result.start,
          result.end,
          result.label.c_str(),
          result.model_version.c_str(),
          result.confidence,
          result.unsure,
          result.stale,
          result.error.c_str()};
}

static bool give(Result result, edgesift_result* to) {
  static thread_local Result kept;
  kept = std::move(result);
  if (to) *to = to_c(kept);
  return true;
}

edgesift_cascade* edgesift_cascade_open(const edgesift_filter* filter, const edgesift_cascade_options* options) {
  return guarded([&] {
    const edgesift_cascade_options given = *required(options);
    CascadeOptions all{or_empty(given.server), or_empty(given.outbox), nullptr,
                       or_empty(given.token),  or_empty(given.ca),     given.insecure};
    if (given.max_outbox_bytes) all.max_outbox_bytes = given.max_outbox_bytes;
    if (given.on_result) {
      all.on_result = [given](const Result& result) {
        const edgesift_result plain = to_c(result);
        given.on_result(&plain, given.user);
      };
    }
    return new edgesift_cascade(*required(filter), all);
  });
}

void edgesift_cascade_close(edgesift_cascade* cascade) { delete cascade; }

bool edgesift_cascade_submit(edgesift_cascade* cascade, const edgesift_sample* sample, const char* key,
                             edgesift_result* result) {
  return guarded([&] { return give(required(cascade)->submit(*required(sample), or_empty(key)), result); });
}

bool edgesift_cascade_classify(edgesift_cascade* cascade, const edgesift_sample* sample, const char* key,
                               double seconds, edgesift_result* result) {
  return guarded([&] {
    return give(required(cascade)->classify(*required(sample), or_empty(key), Cascade::Seconds(seconds)), result);
  });
}

edgesift_stream* edgesift_cascade_stream(edgesift_cascade* cascade, const edgesift_stream_options* options,
                                         const char* key) {
  return guarded([&] { return new edgesift_stream{required(cascade)->stream(or_empty(key), from_c(options))}; });
}

bool edgesift_cascade_flush(edgesift_cascade* cascade, double seconds) {
  return guarded([&] {
    if (required(cascade)->flush(Cascade::Seconds(seconds))) return true;
    const std::string cause = cascade->last_error();
    throw Error(cause.empty() ? "the server has not answered yet" : cause);
  });
}

size_t edgesift_cascade_waiting(const edgesift_cascade* cascade) { return cascade->waiting(); }
