// The filter and the cloud model together, with an outbox between them.
#pragma once

#include <chrono>

#include "edgesift/stream.hpp"

namespace edgesift {

enum class Status { filtered, answered, queued, failed };

struct Result {
  Status status = Status::filtered;
  std::string key, event_id;
  float score = NAN;
  // Of a stream's event.
  double start = NAN, end = NAN;
  std::string label, model_version;
  float confidence = NAN;
  bool unsure = false;
  // The filter was distilled from another cloud model than the one that answered.
  bool stale = false;
  std::string error;
};

struct CascadeOptions {
  // HOST:PORT. It is reached over TLS, unless it is on loopback and there is no `ca`.
  std::string server;
  // A folder for what waits to be sent.
  std::filesystem::path outbox;
  // Gets every answer that no `classify` call is waiting for, on the sender's thread.
  std::function<void(const Result&)> on_result;
  std::string token;
  // A PEM file. By default, gRPC's roots.
  std::filesystem::path ca;
  // Allows a server elsewhere without TLS.
  bool insecure = false;
  size_t max_outbox_bytes = 256 << 20;
};

// Any number of threads may share one. A candidate leaves the outbox only after the app has its answer, and every
// retry has the same event id. A bad sample is an edgesift::Error; trouble with the network or the disk is not.
class Cascade {
 public:
  using Seconds = std::chrono::duration<double>;

  Cascade(Filter filter, CascadeOptions options);
  // What waits stays in the outbox. Not for use inside `on_result`.
  ~Cascade();

  // A candidate is on disk when this returns. It never waits for the network.
  Result submit(const Sample& sample, const std::string& key = "");
  // The same, but it waits for the answer, and gives `queued` if that is late.
  Result classify(const Sample& sample, const std::string& key = "", Seconds timeout = Seconds(5));
  // A stream whose events are submitted. One that cannot be kept reaches `on_result` at once, as failed.
  // It must not outlive the cascade.
  std::unique_ptr<Stream> stream(const std::string& key = "", const StreamOptions& options = {});

  // Waits for the outbox to empty, and says whether it did.
  bool flush(Seconds timeout);
  size_t waiting() const;
  // Why the last attempt to send failed, or empty.
  std::string last_error() const;

 private:
  class Sender;
  Filter filter_;
  std::unique_ptr<Sender> sender_;
};

}  // namespace edgesift
