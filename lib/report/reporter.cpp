#include "report/reporter.hpp"

#include <fmt/chrono.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "comm/launcher.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"

namespace distop {
namespace {

constexpr std::array<std::string_view, 5> labels = {"PASS ", "FAIL ", "ERROR", "SKIP ", "XFAIL"};

void complain(const std::string& message) {
  std::fflush(stdout);
  std::fputs((printable(message) + "\n").c_str(), stderr);
}

std::string date_now() { return fmt::format("{:%FT%T}", fmt::gmtime(std::time(nullptr))); }

}  // namespace

Reporter::Reporter(ReportSettings settings, Totals totals, Index planned_cases)
    : settings_(std::move(settings)),
      totals_(std::move(totals)),
      planned_cases_(planned_cases),
      start_(now_in_seconds()) {
  totals_.incomplete = "the run has not finished";
  totals_.date = date_now();
  if (!settings_.baseline.empty()) baseline_.emplace(settings_.baseline);
  if (baseline_ && baseline_->command() != totals_.command) {
    complain(fmt::format("distop: warning: the baseline is from distop {}, and this is distop {}.",
                         baseline_->command(), totals_.command));
  }
  open_files();
  const bool interactive = reaches_terminal(fileno(terminal_)) && environment("TERM") != "dumb";
  colors_ = settings_.color == "always" ||
            (settings_.color == "auto" && interactive && environment("NO_COLOR").empty());
  errors_reach_terminal_ =
      is_same_stream(terminal_, stderr) ||
      (reaches_terminal(fileno(terminal_)) && reaches_terminal(fileno(stderr)));
  if (!settings_.quiet) progress_.emplace(interactive ? terminal_ : nullptr, planned_cases);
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

void Reporter::open_files() {
  for (const auto& [path, format] : report_files(settings_)) {
    if (std::ranges::any_of(
            files_, [&, &own = path](const File& file) { return is_same_file(file.path, own); }))
      fail(Code::bad_value, "", "two reports cannot both go to {}.", path);
    if (path == "-" || path == "/dev/stdout") terminal_ = stderr;
    const File& file = files_.emplace_back(File{path, format, {std::tmpfile(), std::fclose}});
    if (!file.pieces) fail(Code::runtime, "", "cannot make a temporary file for {}.", path);
    if (is_replaceable(path)) {
      make_folder_for(path);
      save(file);
    } else if (!std::filesystem::is_fifo(path)) {  // closing a pipe would end its reader
      const OutputFile probe(path);
    }
  }
}

std::string Reporter::painted(Status status, std::string_view text) const {
  constexpr std::array codes = {32, 31, 35, 33, 33};
  return colors_ ? fmt::format("\x1b[{}m{}\x1b[0m", codes[static_cast<int>(status)], text)
                 : std::string(text);
}

void Reporter::write(const std::string& text) {
  if (text.empty()) return;
  if (progress_) progress_->clear();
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

void Reporter::show_errors(const Record& record) {
  const Words& lines = errors_reach_terminal_ ? record.errors : record.short_errors;
  for (const std::string& line : lines) write("      " + printable(line) + "\n");
  if (!errors_reach_terminal_) std::ranges::for_each(record.errors, complain);
}

void Reporter::show(const Record& record) {
  const bool is_xpass = record.is_xpass && record.status == Status::passed;
  const std::string label =
      (is_xpass ? painted(Status::xfailed, "XPASS")
                : painted(record.status, labels[static_cast<int>(record.status)])) +
      " ";
  if (const std::string table = sweep_table_.add(record.compared); !table.empty())
    write(table + "\n");
  write(record.printed);
  const bool is_repeat = is_bad(record.status) && recap_.add(label, record);
  if (is_repeat && record.errors.empty()) {
    write(label + record.line + "  (as above)\n");
  } else if (!record.line.empty()) {
    write(label + record.line + "\n" + record.detail);
  }
  show_errors(record);
  // Each once, since a sweep repeats them.
  for (const auto& [key, warning] : record.warnings) {
    if (warned_.insert(key).second) complain(warning);
  }
}

bool Reporter::add(const Record& record) {
  const std::lock_guard held(mutex_);
  if (finished_) return false;
  for (std::size_t i = 0; i < files_.size(); ++i) {
    const std::string_view separator = totals_.cases() == 0 ? "" : files_[i].format.separator;
    const std::string piece = std::string(separator) + record.pieces[i];
    std::fwrite(piece.data(), 1, piece.size(), files_[i].pieces.get());  // save() finds a failure
  }
  ++totals_.counts[static_cast<int>(record.status)];
  totals_.inconclusive += record.is_inconclusive ? 1 : 0;
  totals_.seconds = now_in_seconds() - start_;
  totals_.xpassed += record.is_xpass ? 1 : 0;
  most_ranks_ = std::max(most_ranks_, record.ranks);
  most_steps_ = std::max(most_steps_, record.steps);
  has_step_ |= record.has_step;
  show(record);
  marked_skips_ += record.has_skip ? 1 : 0;
  const bool is_known = baseline_ && baseline_->add(record.name, record.summary);
  const int status = is_known && record.is_excusable ? 0 : record.exit_status;
  exit_status_ = std::max(exit_status_, status);
  return status > 0;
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
  std::fflush(terminal_);
  if (progress_) progress_->update(totals_.cases());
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

void Reporter::show_summary() {
  write(sweep_table_.finish());
  const bool is_one_subject = totals_.command == "test" && planned_cases_ == 1;
  if (const std::string recap = recap_.text(); !recap.empty() && !is_one_subject)
    write("\n" + recap);
  const bool has_bad = totals_.count(Status::failed) + totals_.count(Status::error) > 0;
  if (settings_.quiet && !has_bad) return;
  if (baseline_) write(baseline_->text());
  std::string summary =
      fmt::format("{} passed, {} failed, {}, {} skipped in {:.1f} s", totals_.count(Status::passed),
                  totals_.count(Status::failed), counted(totals_.count(Status::error), "error"),
                  totals_.count(Status::skipped), totals_.seconds);
  for (const auto& [count, word] : {std::pair{totals_.inconclusive, "inconclusive"},
                                    {totals_.count(Status::xfailed), "xfailed"},
                                    {totals_.xpassed, "xpassed"}}) {
    if (count > 0) summary += fmt::format("; {} {}", count, word);
  }
  write(painted(exit_status_ > 0 ? Status::failed : Status::passed, summary) + "\n");
}

void Reporter::look_for_unmatched_flags() {
  if (most_ranks_ == 0) return;
  const Detail& detail = settings_.detail;
  if (detail.only_rank && *detail.only_rank >= most_ranks_) {
    complain(fmt::format("distop: warning: --rank {} matches nothing: the highest rank is {}.",
                         *detail.only_rank, most_ranks_ - 1));
  }
  if (!detail.planning || detail.step.empty() || has_step_) return;
  complain(fmt::format("distop: --step {} matches nothing: give a step's name, or 0 to {}.",
                       detail.step, most_steps_ - 1));
  exit_status_ = std::max(exit_status_, 2);
}

int Reporter::finish(const std::string& incomplete) {
  const std::lock_guard held(mutex_);
  if (std::exchange(finished_, true)) return exit_status_;
  totals_.incomplete = incomplete;
  totals_.seconds = now_in_seconds() - start_;
  if (baseline_) totals_.baseline = baseline_->json();
  show_summary();
  look_for_unmatched_flags();
  if (!incomplete.empty()) complain("distop: the run is incomplete: " + incomplete);
  if (totals_.cases() > 0 && totals_.cases() == totals_.count(Status::skipped) &&
      incomplete.empty()) {
    complain("distop: every case was skipped, so nothing was checked.");
    // Or marking one case could turn red the shard that has no other.
    if (!settings_.is_shard || marked_skips_ < totals_.cases()) exit_status_ = 2;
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
