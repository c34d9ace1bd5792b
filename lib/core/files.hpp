#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "core/dims.hpp"

namespace distop {

// "-" is stdin. Fails as `io`, or as `too_large` beyond `limit` bytes.
std::string read_file(const std::string& path, Index limit);

// A file that appears whole or not at all: it is written beside its place and renamed by commit().
// "-" is stdout, and a device or a pipe is written in place. Every failure is a `runtime` error.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void write(std::string_view bytes);
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::string path_;
  std::string target_;
  std::string draft_;
  std::FILE* file_ = nullptr;
};

void write_file(const std::string& path, std::string_view bytes);

// Whether `path` can be written more than once, each version replacing the last.
bool is_replaceable(const std::string& path);

// Whether two paths lead to one file, which need not exist yet.
bool is_same_file(const std::string& a, const std::string& b);

// A path within the installation that this program belongs to, which can be moved.
std::string installed_path(const std::string& relative);

// Makes the folder and those above it.
void make_folder(const std::string& path);

}  // namespace distop
