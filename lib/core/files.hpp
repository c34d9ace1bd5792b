#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "core/dims.hpp"

namespace distop {

// "-" is stdin. Fails as `io`, or as `too_large` beyond `limit` bytes.
std::string read_file(const std::string& path, Index limit);

// At most its first `count` bytes.
std::string read_start(const std::string& path, Index count);

// Whether `path` names an open file and no place, as with stdin or the shell's <(...).
bool is_descriptor(const std::string& path);
// Whether reading it uses it up: those, and a named pipe.
bool is_stream(const std::string& path);

// Gives a closed stdin, stdout or stderr a placeholder, or the next file to be opened would become
// it. Writing to that stdout still fails.
void reserve_standard_streams();
// Whether `stream` has such a placeholder.
bool was_closed(std::FILE* stream);
// Whether they write to one file, pipe or device.
bool is_same_stream(std::FILE* a, std::FILE* b);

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
// The same for the folder that a file is to be written in.
void make_folder_for(const std::string& file);

}  // namespace distop
