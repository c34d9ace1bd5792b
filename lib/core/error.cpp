#include "core/error.hpp"

#include <new>

namespace distop {

void throw_error(Code code, std::string_view path, fmt::string_view format,
                 fmt::format_args arguments) {
  throw Error(code, std::string(path), fmt::vformat(format, arguments));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Code::runtime, "", "out of memory. Use a smaller shape or more machines."};
  } catch (const std::exception& error) {
    return {Code::runtime, "", error.what()};
  }
}

}  // namespace distop
