#include "core/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

namespace fs = std::filesystem;

std::string errno_text() { return std::generic_category().message(errno); }

int close_unless_standard(std::FILE* file) {
  return file == stdin || file == stdout ? 0 : std::fclose(file);
}

auto open_to_read(const std::string& path) {
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      path == "-" ? stdin : std::fopen(path.c_str(), "rb"), close_unless_standard);
  if (!file) fail(Code::io, "", "cannot read {}: {}.", path, errno_text());
  return file;
}

}  // namespace

std::string read_file(const std::string& path, Index limit) {
  const auto file = open_to_read(path);
  std::string bytes;
  std::array<char, 65536> piece{};
  while (const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get())) {
    bytes.append(piece.data(), count);
    if (std::ssize(bytes) > limit) {
      fail(Code::too_large, "", "{} is larger than the limit of {}.", path,
           bytes_text(static_cast<double>(limit)));
    }
  }
  if (std::ferror(file.get()) != 0) fail(Code::io, "", "cannot read {}: {}.", path, errno_text());
  return bytes;
}

std::string read_start(const std::string& path, Index count) {
  const auto file = open_to_read(path);
  std::string bytes(count, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  if (std::ferror(file.get()) != 0) fail(Code::io, "", "cannot read {}: {}.", path, errno_text());
  return bytes;
}

bool is_descriptor(const std::string& path) {
  return path == "-" || path == "/dev/stdin" || path.starts_with("/dev/fd/") ||
         path.starts_with("/proc/self/fd/");
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return is_descriptor(path) || fs::is_fifo(path, ignored);
}

void reserve_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // open() takes the lowest free number.
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

bool was_closed(std::FILE* stream) {
  return (fcntl(fileno(stream), F_GETFL) & O_ACCMODE) == O_RDONLY;
}

bool is_same_stream(std::FILE* a, std::FILE* b) {
  struct stat first {};
  struct stat second {};
  return fstat(fileno(a), &first) == 0 && fstat(fileno(b), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool is_replaceable(const std::string& path) {
  std::error_code ignored;
  // /dev/stdout may lead to a plain file, which the shell that opened it must keep.
  if (path == "-" || path.starts_with("/dev/std") || path.starts_with("/dev/fd/")) return false;
  return !fs::exists(path, ignored) || fs::is_regular_file(path, ignored);
}

OutputFile::OutputFile(std::string path) : path_(std::move(path)) {
  if (is_replaceable(path_)) {
    std::error_code failed;
    const fs::path followed = fs::canonical(path_, failed);  // a link stays a link
    target_ = failed ? path_ : followed.string();
    const auto tag = fmt::format(".distop-{}-{:x}", getpid(), stable_hash(target_));
    draft_ = fs::path(target_).replace_filename(tag);
    file_ = std::fopen(draft_.c_str(), "wb");
  } else {
    file_ = path_ == "-" ? stdout : std::fopen(path_.c_str(), "ab");
  }
  if (file_ == nullptr) fail_with_errno();
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) close_unless_standard(file_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_with_errno();
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) fail_with_errno();
  if (close_unless_standard(std::exchange(file_, nullptr)) != 0) fail_with_errno();
  if (!draft_.empty() && std::rename(draft_.c_str(), target_.c_str()) != 0) fail_with_errno();
  draft_.clear();
}

void OutputFile::fail_with_errno() const {
  fail(Code::runtime, "", "cannot write {}: {}.", path_, errno_text());
}

void write_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

bool is_same_file(const std::string& a, const std::string& b) {
  const auto resolved = [](const std::string& path) {
    std::error_code failed;
    const fs::path full = fs::weakly_canonical(fs::absolute(path, failed), failed);
    return failed ? fs::path(path) : full;
  };
  return !a.empty() && !b.empty() && resolved(a) == resolved(b);
}

std::string installed_path(const std::string& relative) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
         relative;
}

void make_folder(const std::string& path) {
  std::error_code failed;
  fs::create_directories(path, failed);
  if (failed) fail(Code::runtime, "", "cannot make the folder {}: {}.", path, failed.message());
}

void make_folder_for(const std::string& file) {
  std::error_code failed;
  if (const fs::path folder = fs::path(file).parent_path(); !folder.empty())
    fs::create_directories(folder, failed);
  if (failed) fail(Code::runtime, "", "cannot write {}: {}.", file, failed.message());
}

}  // namespace distop
