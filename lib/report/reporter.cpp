#include "report/reporter.hpp"

#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "comm/launcher.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"

namespace distop {
namespace {

constexpr std::array<std::string_view, 4> labels = {"PASS ", "FAIL ", "ERROR", "SKIP "};
constexpr std::size_t most_recapped = 50;

void complain(const std::string& message) {
  std::fflush(stdout);
  std::fputs((printable(message) + "\n").c_str(), stderr);
}

}  // namespace

Reporter::Reporter(ReportSettings settings, Totals totals, Index planned_cases)
    : settings_(std::move(settings)),
      totals_(std::move(totals)),
      planned_cases_(planned_cases),
      start_(now_in_seconds()),
      next_progress_(start_ + 2) {
  totals_.incomplete = "the run has not finished";
  for (const auto& [path, format] : report_files(settings_)) {
    if (std::ranges::any_of(
            files_, [&, &own = path](const File& file) { return is_same_file(file.path, own); }))
      fail(Code::bad_value, "", "two reports cannot both go to {}.", path);
    if (path == "-" || path == "/dev/stdout") terminal_ = stderr;
    const File& file = files_.emplace_back(File{path, format, {std::tmpfile(), std::fclose}});
    if (!file.pieces) fail(Code::runtime, "", "cannot make a temporary file for {}.", path);
    if (is_replaceable(path)) {
      save(file);
    } else if (!std::filesystem::is_fifo(path)) {  // closing a pipe would end its reader
      const OutputFile probe(path);
    }
  }
  const bool interactive = reaches_terminal(fileno(terminal_)) && environment("TERM") != "dumb";
  colors_ = settings_.color == "always" ||
            (settings_.color == "auto" && interactive && environment("NO_COLOR").empty());
  shows_progress_ = interactive && !settings_.quiet;
  if (!settings_.quiet && totals_.command == "test") {
    write(fmt::format("{} on {} ({})\n", counted(planned_cases, "subject"), totals_.backend,
                      printable(totals_.device)));
  } else if (!settings_.quiet && totals_.command != "plan") {
    write(fmt::format("{} on {}, {} ({})\n", counted(planned_cases, "case"),
                      counted(totals_.processes, "process"), totals_.backend, totals_.device));
  }
  if (!totals_.environment.empty()) {
    complain(fmt::format("distop: warning: the environment may change the arithmetic: {}",
                         join(totals_.environment, " ")));
  }
}

std::string Reporter::painted(Status status, std::string_view text) const {
  constexpr std::array codes = {32, 31, 35, 33};
  return colors_ ? fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<int>(status)], text)
                 : std::string(text);
}

void Reporter::write(const std::string& text) {
  if (std::exchange(progress_is_up_, false))
    std::fputs(fmt::format("\r{:60}\r", "").c_str(), terminal_);
  std::fputs(text.c_str(), terminal_);
}

Totals Reporter::totals() {
  const std::lock_guard held(mutex_);
  return totals_;
}

void Reporter::print(const std::string& text) {
  const std::lock_guard held(mutex_);
  write(text);
}

void Reporter::show(const Record& record) {
  const std::string label = painted(record.status, labels[static_cast<int>(record.status)]) + " ";
  if (!record.printed.empty()) write(record.printed);
  if (!record.text.empty()) write(label + record.text);
  for (const std::string& line : record.errors) complain(line);
  if (record.is_bad() && recap_.size() < most_recapped) recap_.push_back(label + record.recap);
  // Each once, since a sweep repeats them.
  for (const auto& [key, warning] : record.warnings) {
    if (warned_.insert(key).second) complain(warning);
  }
}

void Reporter::show_progress() {
  const double now = now_in_seconds();
  if (!shows_progress_ || now < next_progress_ || totals_.cases() == 0) return;
  next_progress_ = now + 0.2;
  const auto done = static_cast<double>(totals_.cases());
  write(fmt::format("{} of {} cases, about {:.0f} s left", totals_.cases(), planned_cases_,
                    (now - start_) / done * (static_cast<double>(planned_cases_) - done)));
  progress_is_up_ = true;
}

void Reporter::add(const Record& record) {
  const std::lock_guard held(mutex_);
  if (finished_) return;
  for (std::size_t i = 0; i < files_.size(); ++i) {
    const std::string_view separator = totals_.cases() == 0 ? "" : files_[i].format.separator;
    const std::string piece = std::string(separator) + record.pieces[i];
    std::fwrite(piece.data(), 1, piece.size(), files_[i].pieces.get());  // save() finds a failure
  }
  ++totals_.counts[static_cast<int>(record.status)];
  totals_.inconclusive += record.is_inconclusive ? 1 : 0;
  totals_.seconds = now_in_seconds() - start_;
  exit_status_ = std::max(exit_status_, record.exit_status);
  most_ranks_ = std::max(most_ranks_, record.ranks);
  show(record);
}

void Reporter::save(const File& file) const {
  std::FILE* pieces = file.pieces.get();
  if (std::fflush(pieces) != 0 || std::ferror(pieces) != 0) {
    fail(Code::runtime, "", "cannot write {}: there is no room for its temporary file.", file.path);
  }
  OutputFile output(file.path);
  output.write(file.format.head(totals_));
  // The stream stays at its end, where add() goes on.
  std::string buffer(1 << 16, '\0');
  for (off_t at = 0, end = ftello(pieces); at < end;) {
    const ssize_t count = pread(fileno(pieces), buffer.data(), buffer.size(), at);
    if (count <= 0)
      fail(Code::runtime, "", "cannot write {}: its temporary file cannot be read.", file.path);
    output.write({buffer.data(), static_cast<std::size_t>(count)});
    at += count;
  }
  output.write(file.format.tail(totals_));
  output.commit();
}

void Reporter::checkpoint() {
  const std::lock_guard held(mutex_);
  if (finished_) return;
  show_progress();
  std::fflush(terminal_);
  const double now = now_in_seconds();
  if (saved_cases_ == totals_.cases() || now < next_checkpoint_) return;
  for (const File& file : files_) {
    try {
      if (is_replaceable(file.path)) save(file);
    } catch (const Error&) {
      continue;  // finish() tries again, and reports it
    }
  }
  saved_cases_ = totals_.cases();
  next_checkpoint_ = now + 30 * (now_in_seconds() - now);  // at most 3% of the run
}

int Reporter::finish(const std::string& incomplete) {
  const std::lock_guard held(mutex_);
  if (std::exchange(finished_, true)) return exit_status_;
  totals_.incomplete = incomplete;
  totals_.seconds = now_in_seconds() - start_;
  const bool is_one_subject = totals_.command == "test" && planned_cases_ == 1;
  if (!recap_.empty() && !is_one_subject) write("\n" + join(recap_, ""));
  const Index bad = totals_.count(Status::failed) + totals_.count(Status::error);
  if (bad > std::ssize(recap_)) write(fmt::format("and {} more\n", bad - std::ssize(recap_)));
  std::string summary =
      fmt::format("{} passed, {} failed, {}, {} skipped in {:.1f} s", totals_.count(Status::passed),
                  totals_.count(Status::failed), counted(totals_.count(Status::error), "error"),
                  totals_.count(Status::skipped), totals_.seconds);
  if (totals_.inconclusive > 0) summary += fmt::format("; {} inconclusive", totals_.inconclusive);
  if (!settings_.quiet || bad > 0)
    write(painted(bad > 0 ? Status::failed : Status::passed, summary) + "\n");
  if (const auto rank = settings_.detail.only_rank;
      rank && most_ranks_ > 0 && *rank >= most_ranks_) {
    complain(fmt::format("distop: warning: --rank {} matches nothing: the highest rank is {}.",
                         *rank, most_ranks_ - 1));
  }
  if (!incomplete.empty()) complain("distop: the run is incomplete: " + incomplete);
  if (totals_.cases() > 0 && totals_.cases() == totals_.count(Status::skipped) &&
      incomplete.empty()) {
    complain("distop: every case was skipped, so nothing was checked.");
    exit_status_ = 2;
  }
  // A reader that has gone away, as head does, or that never was there is no fault.
  const bool has_failed =
      std::fflush(terminal_) != 0
          ? errno != EPIPE
          : std::ferror(terminal_) != 0 && lseek(fileno(terminal_), 0, SEEK_CUR) >= 0;
  if (has_failed && !was_closed(terminal_)) {
    complain("distop: cannot write the output: the device is full or has failed.");
    exit_status_ = 3;
  }
  for (const File& file : files_) {
    try {
      save(file);
    } catch (const Error& error) {
      complain(std::string("distop: ") + error.what());
      exit_status_ = 3;
    }
  }
  return exit_status_;
}

}  // namespace distop
