#include "core/error.hpp"

#include <filesystem>
#include <new>

namespace distop {

void throw_error(Code code, std::string_view path, fmt::string_view format,
                 fmt::format_args arguments) {
  throw Error(code, std::string(path), fmt::vformat(format, arguments));
}

void throw_internal_error(std::string_view what, const char* file, int line) {
  const std::string name = std::filesystem::path(file).filename();
  throw InternalError(fmt::format("{} ({}:{})", what, name, line));
}

Error current_error() {
  constexpr const char* no_memory = "out of memory. Use a smaller shape or more machines.";
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::runtime, "", no_memory};
  } catch (const std::length_error&) {
    return {Code::runtime, "", no_memory};
  } catch (const std::logic_error& error) {
    return {Code::runtime, "",
            fmt::format("internal error: {}. This is a bug in distop, not a mistake in the case.",
                        error.what())};
  } catch (const std::exception& error) {
    return {Code::runtime, "", error.what()};
  }
}

}  // namespace distop
