#pragma once

#include <string>

// Logs go to stderr, tagged with the process's rank. Only log.cpp sees spdlog, because some builds
// of it bring a copy of fmt that clashes with the one used everywhere else.
namespace distop {

void start_logging(int process, int verbosity);
void log_warning(const std::string& message);
void log_info(const std::string& message);   // with -v
void log_debug(const std::string& message);  // with -vv

}  // namespace distop
