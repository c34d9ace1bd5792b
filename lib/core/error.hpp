#pragma once

#include <fmt/core.h>

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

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

}  // namespace distop
