#include "report/progress.hpp"

#include "session/timing.hpp"

namespace distop {
namespace {

constexpr double shortest_pause = 10;  // in seconds, between two lines of a log
constexpr double longest_pause = 60;

}  // namespace

Progress::Progress(std::FILE* terminal, Index cases)
    : terminal_(terminal),
      cases_(cases),
      start_(now_in_seconds()),
      next_(start_ + (terminal != nullptr ? 2 : shortest_pause)) {}

void Progress::update(Index done) {
  const double now = now_in_seconds();
  if (now < next_) return;
  const double elapsed = now - start_;
  std::string text = fmt::format("{} of {} in {:.0f} s", done, counted(cases_, "case"), elapsed);
  if (done > 0) {
    text += fmt::format(", about {:.0f} s left",
                        elapsed / static_cast<double>(done) * static_cast<double>(cases_ - done));
  }
  if (terminal_ == nullptr) {
    next_ = now + std::clamp(elapsed / 4, shortest_pause, longest_pause);
    std::fputs(fmt::format("distop: {}\n", text).c_str(), stderr);
    return;
  }
  next_ = now + 0.2;
  clear();
  std::fputs(text.c_str(), terminal_);
  std::fflush(terminal_);
  is_up_ = true;
}

void Progress::clear() {
  if (std::exchange(is_up_, false)) std::fputs(fmt::format("\r{:70}\r", "").c_str(), terminal_);
}

}  // namespace distop
