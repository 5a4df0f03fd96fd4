// Candidates on disk, a file for each. A file is whole or absent, whenever the power fails.
#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace edgesift {

class Outbox {
 public:
  struct Entry {
    uint64_t number;
    std::string content;
  };

  // Each model has a subfolder, which one Outbox at a time may hold.
  Outbox(const std::filesystem::path& root, const std::string& model, size_t max_bytes);

  void add(const std::string& content);
  // At least one, unless it is empty.
  std::vector<Entry> oldest(size_t count, size_t max_bytes) const;
  void remove(uint64_t number);
  size_t size() const;

 private:
  struct Descriptor {
    int number;
    ~Descriptor();
  };

  std::filesystem::path path_of(uint64_t number) const;

  const std::filesystem::path folder_;
  const size_t max_bytes_;
  Descriptor directory_{-1};
  mutable std::mutex mutex_;
  std::map<uint64_t, size_t> sizes_;
  size_t bytes_ = 0;
  uint64_t next_ = 0;
};

}  // namespace edgesift
