#include "report/reported_batch.hpp"

#include <set>

#include "comm/launcher.hpp"
#include "core/files.hpp"
#include "report/case_text.hpp"
#include "report/dump.hpp"
#include "report/expect.hpp"
#include "session/dump_folder.hpp"

namespace distop {
namespace {

// A variable may be set on one node alone, so all processes are asked.
Words arithmetic_environment(World& world, const Backend* backend) {
  if (backend == nullptr) return {};
  Words own;
  for (const std::string& name : backend->arithmetic_variables()) {
    const std::string value = environment(name.c_str());
    if (!value.empty()) own.push_back(name + "=" + shell_quoted(printable(value)));
  }
  std::set<std::string> all;
  for (const std::string& lines : world.gather(join(own, "\n"))) {
    for (const std::string& assignment : split(lines, '\n')) all.insert(assignment);
  }
  all.erase("");
  return words_of(all);
}

}  // namespace

ReportedBatch::ReportedBatch(const BatchOptions& batch, ReportOptions options, World& world,
                             Backend* backend, Index planned_cases)
    : options_(std::move(options)),
      world_(world),
      environment_(arithmetic_environment(world, backend)) {
  world.together([&] {
    if (!world.is_root()) return;
    if (!options_.dump.empty() && backend != nullptr) {
      make_folder(options_.dump);
      const OutputFile probe(options_.dump + "/.probe");
    }
    Totals totals;
    totals.command = options_.command;
    totals.backend = backend != nullptr ? backend->name() : "none";
    totals.device = backend != nullptr ? backend->description() : "";
    totals.environment = environment_;
    totals.processes = world.size();
    reporter_ = std::make_unique<Reporter>(options_.reports, totals, planned_cases);
  });
  const auto stop = [this](const Error& reason) { reporter_->interrupt(reason); };
  const auto tick = [this] { reporter_->checkpoint(); };
  batch_.emplace(batch, world, backend, stop, tick);
}

void ReportedBatch::observe(Outcome& outcome, const Snapshot& snapshot) {
  if (options_.print) print(blocks_text(snapshot, options_.reports.detail.only_rank));
  if (options_.dump.empty()) return;
  const std::string folder = dump_folder(options_.dump, outcome.entry.name);
  if (outcome.dump.empty()) begin_dump(folder);
  outcome.dump = folder;
  dump_tensor(folder, snapshot);
}

Outcome ReportedBatch::attempt(Entry entry, const Words& source, bool observed) {
  if (reporter_) {
    reporter_->begin([this, entry, source](const Error& reason) {
      Outcome unfinished;
      unfinished.entry = entry;
      unfinished.error = reason;
      unfinished.status = Status::error;
      unfinished.repro = repro(unfinished, source);
      return unfinished;
    });
  }
  Batch::Observe observer;
  if (observed && (options_.print || !options_.dump.empty()))
    observer = std::bind_front(&ReportedBatch::observe, this);
  return batch_->attempt(std::move(entry), observer);
}

std::string ReportedBatch::repro(const Outcome& outcome, const Words& source) const {
  Words words = options_.rerun_start;
  words.insert(words.end(), source.begin(), source.end());
  if (source.empty()) words.insert(words.end(), {"--scenario", "-"});
  words.insert(words.end(), options_.rerun_end.begin(), options_.rerun_end.end());
  if (outcome.error && outcome.error->code() == Code::not_enough_ranks)
    words.emplace_back("--no-fold");
  for (std::string& word : words) word = shell_quoted(word);
  words.insert(words.begin(), environment_.begin(), environment_.end());
  if (!source.empty()) return join(words, " ");
  Json json = outcome.entry.json;
  json["name"] = outcome.entry.name;
  return fmt::format("printf %s {} | {}", shell_quoted(to_text(json)), join(words, " "));
}

Status ReportedBatch::agree_on_status(Outcome& outcome) {
  try {
    if (world_.is_root()) conclude(outcome, options_.strict);
  } catch (...) {
    outcome.error = current_error();
    outcome.status = Status::error;
  }
  return world_.broadcast_value(outcome.status);
}

Status ReportedBatch::record(Outcome& outcome, const Words& source) {
  const Status status = agree_on_status(outcome);
  world_.together([&] {
    if (!reporter_) return;
    if (status != Status::passed) outcome.repro = repro(outcome, source);
    try {
      if (!outcome.dump.empty()) dump_report(outcome);
    } catch (const Error& error) {
      outcome.error = error;
      outcome.status = Status::error;
    }
    reporter_->add(outcome);
  });
  return status;
}

void ReportedBatch::print(const std::string& text) {
  if (reporter_) reporter_->print(text);
}

int ReportedBatch::finish(const std::string& incomplete) {
  batch_->finish();
  if (!reporter_) return 0;
  if (!has_lost_device()) return reporter_->finish(incomplete);
  reporter_->finish(batch_->lost_device());
  return 3;
}

}  // namespace distop
