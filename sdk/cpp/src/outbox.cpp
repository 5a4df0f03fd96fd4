#include "outbox.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <charconv>

#include "files.hpp"

namespace edgesift {
namespace fs = std::filesystem;

namespace {

// Any name, as a file name that no other shares even where letter case does not count.
std::string escaped(const std::string& name) {
  std::string plain = "model-";
  for (const unsigned char each : name) {
    if ((each >= 'a' && each <= 'z') || (each >= '0' && each <= '9') || each == '-') {
      plain += each;
    } else {
      plain += {'_', "0123456789abcdef"[each / 16], "0123456789abcdef"[each % 16]};
    }
  }
  return plain;
}

bool write_all(int file, const std::string& content) {
  for (size_t done = 0; done < content.size();) {
    const ssize_t written = write(file, content.data() + done, content.size() - done);
    if (written < 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(written, 0);
  }
  return fsync(file) == 0;
}

}  // namespace

Outbox::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

Outbox::Outbox(const fs::path& root, const std::string& model, size_t max_bytes) try
    : folder_(fs::absolute(root) / escaped(model)), max_bytes_(max_bytes) {
  fs::create_directories(folder_);
  fs::permissions(folder_, fs::perms::owner_all);
  directory_.number = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (flock(directory_.number, LOCK_EX | LOCK_NB)) throw Error("another cascade is using the outbox " + root.string());
  for (const auto& file : fs::directory_iterator(folder_)) {
    const std::string stem = file.path().stem();
    uint64_t number = 0;
    std::from_chars(stem.data(), stem.data() + stem.size(), number);
    if (file.path() != path_of(number)) continue;
    bytes_ += sizes_[number] = file.file_size();
    next_ = std::max(next_, number + 1);
  }
} catch (const fs::filesystem_error& error) {
  throw Error("cannot use the outbox " + root.string() + ": " + error.code().message());
}

void Outbox::add(const std::string& content) {
  const std::lock_guard lock(mutex_);
  if (bytes_ + content.size() > max_bytes_) throw Error("the outbox is full");
  const fs::path draft = folder_ / "draft";
  const Descriptor file{open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  if (file.number < 0 || !write_all(file.number, content) || rename(draft.c_str(), path_of(next_).c_str()))
    throw Error(std::string("cannot write to the outbox: ") + std::strerror(errno));
  fsync(directory_.number);
  bytes_ += sizes_[next_++] = content.size();
}

std::vector<Outbox::Entry> Outbox::oldest(size_t count, size_t max_bytes) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  size_t bytes = 0;
  for (const auto& [number, size] : sizes_) {
    if (!entries.empty() && (entries.size() == count || bytes + size > max_bytes)) break;
    bytes += size;
    entries.push_back({number, fs::exists(path_of(number)) ? read_file(path_of(number)) : ""});
  }
  return entries;
}

void Outbox::remove(uint64_t number) {
  const std::lock_guard lock(mutex_);
  unlink(path_of(number).c_str());  // a file that stays is answered again after a restart
  bytes_ -= sizes_[number];
  sizes_.erase(number);
}

size_t Outbox::size() const {
  const std::lock_guard lock(mutex_);
  return sizes_.size();
}

fs::path Outbox::path_of(uint64_t number) const { return folder_ / (std::to_string(number) + ".event"); }

}  // namespace edgesift
