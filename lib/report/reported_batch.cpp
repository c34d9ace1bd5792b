#include "report/reported_batch.hpp"

#include "core/files.hpp"
#include "report/case_text.hpp"
#include "report/dump.hpp"
#include "report/expect.hpp"
#include "session/dump_folder.hpp"

namespace distop {

ReportedBatch::ReportedBatch(const BatchOptions& batch, ReportOptions options, World& team,
                             Backend* backend, Collector& collector)
    : options_(std::move(options)),
      team_(team),
      collector_(collector),
      batch_(batch, team, backend, std::bind_front(&ReportedBatch::interrupt, this),
             std::bind_front(&Collector::tick, &collector)) {}

void ReportedBatch::interrupt(const Error& reason) {
  const std::lock_guard held(mutex_);
  if (!current_ || reason.code() != Code::timeout) return collector_.interrupt(reason, nullptr);
  Outcome unfinished;
  unfinished.entry = current_->first;
  unfinished.error = reason;
  unfinished.status = Status::error;
  unfinished.repro = repro(unfinished, current_->second);
  collector_.interrupt(reason, &unfinished);
}

void ReportedBatch::observe(Outcome& outcome, const Snapshot& snapshot) {
  if (options_.print) printed_ += blocks_text(snapshot, options_.printed_rank);
  if (collector_.teams().count == 1) collector_.print(std::exchange(printed_, ""));
  if (options_.dump.empty()) return;
  const std::string folder = dump_folder(options_.dump, outcome.entry.name);
  if (outcome.dump.empty()) begin_dump(folder);
  outcome.dump = folder;
  dump_tensor(folder, snapshot);
}

Outcome ReportedBatch::attempt(Entry entry, const Words& source, bool observed) {
  if (team_.is_root()) {
    const std::lock_guard held(mutex_);
    current_.emplace(entry, source);
  }
  Batch::Observe observer;
  if (observed && (options_.print || !options_.dump.empty()))
    observer = std::bind_front(&ReportedBatch::observe, this);
  return batch_.attempt(std::move(entry), observer);
}

std::string ReportedBatch::repro(const Outcome& outcome, const Words& source) const {
  Words words = options_.rerun_start;
  words.insert(words.end(), source.begin(), source.end());
  if (source.empty()) words.insert(words.end(), {"--scenario", "-"});
  words.insert(words.end(), options_.rerun_end.begin(), options_.rerun_end.end());
  if (outcome.error && outcome.error->code() == Code::not_enough_ranks)
    words.emplace_back("--no-fold");
  for (std::string& word : words) word = shell_quoted(word);
  words.insert(words.begin(), collector_.environment().begin(), collector_.environment().end());
  if (!source.empty()) return join(words, " ");
  Json json = outcome.entry.json;
  json["name"] = outcome.entry.name;
  return fmt::format("printf %s {} | {}", shell_quoted(to_text(json)), join(words, " "));
}

void ReportedBatch::decide_status(Outcome& outcome) const {
  try {
    conclude(outcome, options_.strict);
  } catch (...) {
    outcome.error = current_error();
    outcome.status = Status::error;
  }
}

Status ReportedBatch::agree_on_status(Outcome& outcome) {
  if (team_.is_root()) decide_status(outcome);
  return team_.broadcast_value(outcome.status);
}

Status ReportedBatch::record(Index position, Outcome& outcome, const Words& source) {
  struct News {
    Status status;
    bool is_closed;
  } news{};
  team_.together([&] {
    if (!team_.is_root()) return;
    decide_status(outcome);
    news.status = outcome.status;
    if (news.status != Status::passed) outcome.repro = repro(outcome, source);
    try {
      if (!outcome.dump.empty()) dump_report(outcome);
    } catch (const Error& error) {
      outcome.error = error;
      outcome.status = Status::error;
    }
    const std::lock_guard held(mutex_);
    current_.reset();
    collector_.add(position, outcome, std::exchange(printed_, ""));
  });
  news.is_closed = team_.is_root() && collector_.is_closed();
  news = team_.broadcast_value(news);
  is_closed_ = news.is_closed;
  return news.status;
}

void ReportedBatch::leave() {
  batch_.finish(/*waits_for_others=*/collector_.teams().count > 1);
  if (team_.is_root()) collector_.leave(batch_.lost_device());
}

}  // namespace distop
