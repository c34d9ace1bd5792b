#include "report/reported_batch.hpp"

#include <filesystem>
#include <thread>

#include "core/files.hpp"
#include "report/case_text.hpp"
#include "report/dump.hpp"
#include "report/expect.hpp"
#include "session/dump_folder.hpp"

namespace distop {
namespace {

// A piped case finds its files from the working folder.
Json to_be_piped(const Entry& entry) {
  Json json = entry.json;
  // A sweep that is still there will add its values to the name again.
  if (!json.contains("sweep")) json["name"] = entry.name;
  for (const char* key : {"inputs", "outputs"}) {
    if (!json.contains(key) || !json[key].is_object()) continue;
    for (Json& tensor : json[key]) {
      if (tensor.contains("file") && tensor["file"].is_string())
        tensor["file"] = std::filesystem::path(entry.folder()) / tensor["file"].get<std::string>();
    }
  }
  return json;
}

}  // namespace

ReportedBatch::ReportedBatch(const BatchOptions& batch, ReportOptions options, World& team,
                             Backend* backend, Collector& collector)
    : options_(std::move(options)),
      team_(team),
      collector_(collector),
      batch_(batch, team, backend, std::bind_front(&ReportedBatch::interrupt, this),
             std::bind_front(&Collector::tick, &collector)) {}

void ReportedBatch::interrupt(const Error& reason) {
  std::unique_lock held(mutex_);
  // A signal may also have reached a team that is in a case, and that one should end the run.
  const double patience = now_in_seconds() + (collector_.teams().count > 1 ? 0.5 : 0);
  while (!current_ && now_in_seconds() < patience) {
    held.unlock();
    collector_.tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    held.lock();
  }
  if (!current_) return collector_.interrupt(reason, nullptr);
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
  if (outcome.dump.empty()) begin_dump(folder, outcome.plan.value());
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
  const bool is_piped = std::ranges::mismatch(piped_source, source).in1 == piped_source.end();
  // What was piped in held no case, so there is none to pipe in again.
  if (is_piped && outcome.entry.error && outcome.entry.json.empty()) return "";
  words.insert(words.end(), source.begin(), source.end());
  words.insert(words.end(), options_.rerun_end.begin(), options_.rerun_end.end());
  if (outcome.error && outcome.error->code() == Code::not_enough_ranks)
    words.emplace_back("--no-fold");
  // It needs whole tensors as a dump does, and writes no files.
  if (outcome.error && outcome.error->code() == Code::too_large && outcome.plan &&
      (options_.print || !options_.dump.empty()))
    words.emplace_back("--print");
  for (std::string& word : words) word = shell_quoted(word);
  words.insert(words.begin(), collector_.environment().begin(), collector_.environment().end());
  if (!is_piped) return join(words, " ");
  const Json json = to_be_piped(outcome.entry);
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
  };
  const std::string bytes = team_.from_root([&] {
    decide_status(outcome);
    const Status status = outcome.status;
    if (status != Status::passed) outcome.repro = repro(outcome, source);
    try {
      if (!outcome.dump.empty()) dump_report(outcome);
    } catch (const Error& error) {
      outcome.error = error;
      outcome.status = Status::error;
    }
    const std::lock_guard held(mutex_);
    current_.reset();
    collector_.add(position, outcome, std::exchange(printed_, ""));
    return to_bytes<News>({{status, collector_.is_closed()}});
  });
  const News news = from_bytes<News>(bytes)[0];
  is_closed_ = news.is_closed;
  return news.status;
}

void ReportedBatch::leave() {
  batch_.finish(/*waits_for_others=*/collector_.teams().count > 1);
  if (team_.is_root()) collector_.leave(batch_.lost_device());
}

}  // namespace distop
