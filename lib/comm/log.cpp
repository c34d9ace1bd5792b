#include "comm/log.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace distop {

void start_logging(int process, int verbosity) {
  using spdlog::level::level_enum;
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(
      "distop", std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  spdlog::set_pattern("[%T.%e rank " + std::to_string(process) + "] %v");
  spdlog::set_level(level_enum::warn);
  if (verbosity == 1) spdlog::set_level(level_enum::info);
  if (verbosity > 1) spdlog::set_level(level_enum::debug);
}

void log_warning(const std::string& message) { spdlog::warn(message); }
void log_info(const std::string& message) { spdlog::info(message); }
void log_debug(const std::string& message) { spdlog::debug(message); }

}  // namespace distop
