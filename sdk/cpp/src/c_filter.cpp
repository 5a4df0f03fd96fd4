#include "c_api.hpp"

using namespace edgesift;

static thread_local std::string last_error;

void edgesift::set_error(const char* message) { last_error = message; }

StreamOptions edgesift::from_c(const edgesift_stream_options* options) {
  if (!options) return {};
  return {options->before, options->after, options->frame_rate, options->gap, options->longest, options->min_change};
}

const char* edgesift_error() { return last_error.c_str(); }

edgesift_filter* edgesift_filter_open(const char* folder) {
  return guarded([&] { return new edgesift_filter(std::filesystem::path(required(folder))); });
}

void edgesift_filter_close(edgesift_filter* filter) { delete filter; }

double edgesift_filter_threshold(const edgesift_filter* filter) { return filter->manifest().threshold; }

int edgesift_filter_sample_rate(const edgesift_filter* filter) { return filter->manifest().sample_rate; }

bool edgesift_filter_decide(const edgesift_filter* filter, const edgesift_sample* sample, edgesift_decision* decision) {
  return guarded([&] {
    *required(decision) = required(filter)->decide(*required(sample));
    return true;
  });
}

const void* edgesift_filter_encode(const edgesift_filter* filter, const edgesift_sample* sample, size_t* bytes) {
  return guarded([&] {
    static thread_local std::string media;
    const Decoded clean = required(filter)->decode(*required(sample));
    media = filter->encode(clean);
    *required(bytes) = media.size();
    return media.data();
  });
}

edgesift_stream_options edgesift_stream_defaults() {
  const StreamOptions usual;
  return {usual.before, usual.after, usual.frame_rate, usual.gap, usual.longest, usual.min_change};
}

edgesift_stream* edgesift_stream_open(const edgesift_filter* filter, const edgesift_stream_options* options,
                                      void (*on_event)(const edgesift_event*, void*), void* user) {
  return guarded([&] {
    const auto tell = [on_event = required(on_event), user](const Event& event) {
      const edgesift_event plain{event.start, event.end, event.score, event.sample.view()};
      on_event(&plain, user);
    };
    return new edgesift_stream{Stream::open(*required(filter), tell, from_c(options))};
  });
}

bool edgesift_stream_feed(edgesift_stream* stream, const edgesift_sample* sample) {
  return edgesift_stream_feed_at(stream, sample, NAN);
}

bool edgesift_stream_feed_at(edgesift_stream* stream, const edgesift_sample* frame, double seconds) {
  return guarded([&] {
    required(stream)->stream->feed(*required(frame), seconds);
    return true;
  });
}

bool edgesift_stream_reset(edgesift_stream* stream) {
  return guarded([&] {
    required(stream)->stream->reset();
    return true;
  });
}

void edgesift_stream_close(edgesift_stream* stream) {
  if (stream) edgesift_stream_reset(stream);
  delete stream;
}
