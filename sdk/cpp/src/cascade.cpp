#include "edgesift/cascade.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <optional>
#include <random>
#include <thread>

#include "channel.hpp"
#include "inference.grpc.pb.h"
#include "outbox.hpp"

namespace edgesift {
namespace {

constexpr size_t kBatchSamples = 64, kBatchBytes = 1 << 20, kKeyCharacters = 4096;
// A call gets this long, and the time that its bytes need on a slow link.
constexpr double kCallSeconds = 30, kSlowestBytesPerSecond = 8192;
constexpr Cascade::Seconds kFirstPause(0.1), kLongestPause(2);

// An entry of the outbox is this, and then a serialized Sample. Released files must keep opening.
struct Header {
  double format, score, start, end;
};
constexpr double kOutboxFormat = 1;

std::string new_event_id() {
  std::random_device random;
  std::string id;
  while (id.size() < 32)
    for (unsigned bits = random(), at = 0; at < 8; at++, bits /= 16) id += "0123456789abcdef"[bits % 16];
  return id;
}

void check_key(const std::string& key) {
  v1::Sample sample;
  sample.set_key(key);
  const size_t characters = std::count_if(key.begin(), key.end(), [](char each) { return (each & 0xC0) != 0x80; });
  if (characters > kKeyCharacters || !sample.ParseFromString(sample.SerializeAsString()))
    throw Error("a key must be UTF-8, of 4096 characters at most");
}

// A longer wait would overflow the clock.
Cascade::Seconds bounded(Cascade::Seconds wait) { return Cascade::Seconds(std::fmin(wait.count(), 1e8)); }

Result failed(Result result, const std::string& cause) {
  result.status = Status::failed;
  result.error = cause;
  return result;
}

}  // namespace

class Cascade::Sender {
 public:
  Sender(Filter filter, CascadeOptions options)
      : filter_(filter),
        options_(std::move(options)),
        stub_(v1::Inference::NewStub(open_channel(options_))),
        outbox_(options_.outbox, filter.manifest().name, options_.max_outbox_bytes),
        thread_([this] { run(); }) {}

  ~Sender() {
    std::unique_lock lock(mutex_);
    closing_ = true;
    if (call_) call_->TryCancel();
    changed_.notify_all();
    lock.unlock();
    thread_.join();
  }

  Result send(const Event& event, const std::string& key, std::optional<Seconds> timeout) {
    Result result{Status::filtered, key, "", event.score, event.start, event.end};
    if (event.score < filter_.manifest().threshold) return result;
    const std::string id = result.event_id = new_event_id();
    result.status = Status::queued;

    std::unique_lock lock(mutex_);
    if (timeout) awaited_[id];
    lock.unlock();
    try {
      const Header header{kOutboxFormat, event.score, event.start, event.end};
      v1::Sample sample;
      sample.set_event_id(id);
      sample.set_key(key);
      sample.set_media(filter_.encode(event.sample));
      sample.set_fitted(event.sample.width != 0);
      outbox_.add(std::string(reinterpret_cast<const char*>(&header), sizeof header) + sample.SerializeAsString());
    } catch (const Error& error) {
      result = failed(result, error.what());
    }
    lock.lock();
    changed_.notify_all();
    if (timeout && result.status == Status::queued &&
        changed_.wait_for(lock, bounded(*timeout), [&] { return awaited_[id].has_value(); }))
      result = *awaited_[id];
    awaited_.erase(id);
    return result;
  }

  void call_back(const Result& result) try { options_.on_result(result); } catch (const std::exception& error) {
    std::fprintf(stderr, "edgesift: on_result threw: %s\n", error.what());
  }

  bool flush(Seconds timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, bounded(timeout), [this] { return !waiting(); });
  }

  size_t waiting() const { return outbox_.size(); }

  std::string last_error() {
    const std::lock_guard lock(mutex_);
    return last_error_;
  }

 private:
  void run() {
    std::minstd_rand random(std::random_device{}());
    Seconds pause = kFirstPause;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return closing_ || waiting(); });
      if (closing_) return;
      lock.unlock();
      std::string fault;
      try {
        if (!last_error().empty()) knock();
        send_batch();
      } catch (const std::exception& error) {
        fault = error.what();
      }
      lock.lock();
      last_error_ = fault;
      changed_.notify_all();
      if (fault.empty()) {
        pause = kFirstPause;
        batch_samples_ = std::min(2 * batch_samples_, kBatchSamples);
      } else {
        changed_.wait_for(lock, pause * std::uniform_real_distribution(0.5, 1.0)(random), [this] { return closing_; });
        pause = std::min(2 * pause, kLongestPause);
        batch_samples_ = std::max<size_t>(1, batch_samples_ / 2);
      }
    }
  }

  v1::ClassifyRequest empty_request() const {
    v1::ClassifyRequest request;
    request.set_model(filter_.manifest().name);
    request.set_distilled_from(filter_.manifest().cloud_fingerprint);
    return request;
  }

  std::string cause_of(const grpc::Status& status) const {
    return "the call to " + options_.server + " failed: " + status.error_message();
  }

  // So that an outage or a refused token does not upload the same samples over and over.
  void knock() {
    v1::ClassifyResponse response;
    if (const grpc::Status status = call(empty_request(), response); !status.ok()) throw Error(cause_of(status));
  }

  void send_batch() {
    v1::ClassifyRequest request = empty_request();
    std::vector<std::pair<uint64_t, Result>> sent;
    for (const auto& [number, content] : outbox_.oldest(batch_samples_, kBatchBytes)) {
      Header header{};
      v1::Sample sample;
      if (content.size() > sizeof header) std::memcpy(&header, content.data(), sizeof header);
      if (header.format != kOutboxFormat || !sample.ParseFromString(content.substr(sizeof header))) {
        settle(number, failed({}, "an entry of the outbox was damaged"));
        continue;
      }
      const float score = header.score;
      sent.push_back({number, {Status::answered, sample.key(), sample.event_id(), score, header.start, header.end}});
      *request.add_samples() = std::move(sample);
    }
    if (sent.empty()) return;

    v1::ClassifyResponse response;
    if (const grpc::Status status = call(request, response); !status.ok()) {
      // Overload has the same code as a message over the limit, and only the text tells them apart.
      const bool never = status.error_code() == grpc::INVALID_ARGUMENT ||
                         (status.error_code() == grpc::RESOURCE_EXHAUSTED &&
                          status.error_message().find("larger than max") != std::string::npos);
      if (!never || sent.size() > 1) throw Error(cause_of(status));  // smaller batches will single out the one at fault
      return settle(sent[0].first, failed(sent[0].second, cause_of(status)));
    }
    const auto same_id = [](const auto& each, const auto& answer) { return each.second.event_id == answer.event_id(); };
    if (!std::equal(sent.begin(), sent.end(), response.answers().begin(), response.answers().end(), same_id))
      throw Error("the answers from " + options_.server + " do not match the samples that were sent");
    auto answer = response.answers().begin();
    for (auto& [number, result] : sent) {
      result.model_version = response.version();
      result.stale = response.stale();
      if (answer->has_prediction()) {
        const v1::Prediction& found = answer->prediction();
        result.label = found.label();
        result.confidence = found.confidence();
        result.unsure = found.unsure();
      } else {
        result = failed(result, answer->error());
      }
      settle(number, result);
      ++answer;
    }
  }

  grpc::Status call(const v1::ClassifyRequest& request, v1::ClassifyResponse& response) {
    grpc::ClientContext context;
    const std::chrono::seconds allowed(std::lround(kCallSeconds + request.ByteSizeLong() / kSlowestBytesPerSecond));
    context.set_deadline(std::chrono::system_clock::now() + allowed);
    if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
    std::unique_lock lock(mutex_);
    if (closing_) return grpc::Status::CANCELLED;
    call_ = &context;
    lock.unlock();
    const grpc::Status status = stub_->Classify(&context, request, &response);
    lock.lock();
    call_ = nullptr;
    lock.unlock();
    // A channel that has failed reconnects only in the background, in steps of 5 s. A new one does so during its call.
    if (status.error_code() == grpc::UNAVAILABLE) stub_ = v1::Inference::NewStub(open_channel(options_));
    return status;
  }

  void settle(uint64_t number, const Result& result) {
    std::unique_lock lock(mutex_);
    last_error_.clear();  // before the app can see that the trouble is over
    if (const auto caller = awaited_.find(result.event_id); caller != awaited_.end()) {
      caller->second = result;
      changed_.notify_all();
    } else {
      lock.unlock();
      call_back(result);
    }
    outbox_.remove(number);
  }

  const Filter filter_;
  const CascadeOptions options_;
  std::unique_ptr<v1::Inference::Stub> stub_;
  Outbox outbox_;
  size_t batch_samples_ = kBatchSamples;

  std::mutex mutex_;
  std::condition_variable changed_;
  // The events that a `classify` call is waiting for, with their answers once they are in.
  std::map<std::string, std::optional<Result>> awaited_;
  grpc::ClientContext* call_ = nullptr;
  std::string last_error_;
  bool closing_ = false;
  std::thread thread_;
};

Cascade::Cascade(Filter filter, CascadeOptions options) : filter_(filter) {
  if (options.outbox.empty() || !options.on_result) throw Error("a cascade needs an outbox folder and on_result");
  sender_ = std::make_unique<Sender>(filter, std::move(options));
}

Cascade::~Cascade() = default;

static Event scored(const Filter& filter, const Sample& sample, const std::string& key) {
  check_key(key);
  Decoded clean = filter.decode(sample);
  return {NAN, NAN, filter.decide(clean).score, std::move(clean)};
}

Result Cascade::submit(const Sample& sample, const std::string& key) {
  return sender_->send(scored(filter_, sample, key), key, std::nullopt);
}

Result Cascade::classify(const Sample& sample, const std::string& key, Seconds timeout) {
  return sender_->send(scored(filter_, sample, key), key, timeout);
}

std::unique_ptr<Stream> Cascade::stream(const std::string& key, const StreamOptions& options) {
  check_key(key);
  const auto forward = [this, key](const Event& event) {
    if (const Result result = sender_->send(event, key, std::nullopt); result.status == Status::failed)
      sender_->call_back(result);
  };
  return Stream::open(filter_, forward, options);
}

bool Cascade::flush(Seconds timeout) { return sender_->flush(timeout); }
size_t Cascade::waiting() const { return sender_->waiting(); }
std::string Cascade::last_error() const { return sender_->last_error(); }

}  // namespace edgesift
