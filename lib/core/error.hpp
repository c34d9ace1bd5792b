#pragma once

#include <fmt/core.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "core/assert.hpp"

namespace distop {

enum class Code {
  syntax,
  unknown_key,
  unknown_op,
  missing_key,
  bad_value,
  ndim_mismatch,
  bad_layout,
  empty_block,
  shape_mismatch,
  not_enough_ranks,
  too_large,
  unsupported,
  io,
  timeout,
  runtime,
};

constexpr std::array<std::string_view, 15> code_names = {
    "syntax",        "unknown_key", "unknown_op",  "missing_key",    "bad_value",
    "ndim_mismatch", "bad_layout",  "empty_block", "shape_mismatch", "not_enough_ranks",
    "too_large",     "unsupported", "io",          "timeout",        "runtime"};

constexpr std::string_view name_of(Code code) { return code_names[static_cast<int>(code)]; }

// A fault at run time, as opposed to a refusal of what the user asked for.
constexpr bool is_fault(Code code) { return code == Code::timeout || code == Code::runtime; }

// `path` is the place in the case that the error is about, such as "inputs.x.shape[2]".
class Error : public std::runtime_error {
 public:
  Error(Code code, std::string path, const std::string& message)
      : std::runtime_error(message), code_(code), path_(std::move(path)) {}

  Code code() const { return code_; }
  const std::string& path() const { return path_; }
  // The message, after the path if there is one.
  std::string with_path() const { return (path_.empty() ? "" : path_ + ": ") + what(); }

 private:
  Code code_;
  std::string path_;
};

[[noreturn]] void throw_error(Code code, std::string_view path, fmt::string_view format,
                              fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(Code code, std::string_view path, fmt::format_string<Arguments...> format,
                       Arguments&&... arguments) {
  throw_error(code, path, format, fmt::make_format_args(arguments...));
}

// The exception being handled, as an Error. Call it only inside a catch block.
Error current_error();

// Keeps the first failure for later, and skips all work after it. So a process that has failed
// still sends and receives its messages, and leaves no other waiting.
class DeferredFailure {
 public:
  template <typename Action>
  void attempt(Action action) {
    try {
      if (!error_) action();
    } catch (...) {
      error_ = current_error();
    }
  }
  bool has_failed() const { return error_.has_value(); }
  void throw_if_failed() const {
    if (error_) throw Error(*error_);
  }

 private:
  std::optional<Error> error_;
};

}  // namespace distop
