#include "report/collector.hpp"

#include <thread>

namespace distop {

int Teams::of_process(int process) const {
  return static_cast<int>(Index{process} * count / processes);
}

int Teams::leader_of(int team) const {
  return static_cast<int>(ceil_div(Index{team} * processes, count));
}

int Teams::of_case(Index position) const {
  const Index round = position / count;
  const std::uint64_t turn = round == 0 ? 0 : stable_hash(std::to_string(round)) >> 32;
  return static_cast<int>((position + turn) % count);
}

Collector::Collector(World& world, Teams teams, ReportSettings settings, Totals totals,
                     Index planned_cases, bool fail_fast)
    : world_(world),
      teams_(teams),
      settings_(std::move(settings)),
      files_(report_files(settings_)),
      totals_(std::move(totals)),
      planned_cases_(planned_cases),
      fail_fast_(fail_fast),
      teams_at_work_(teams.count) {
  world.together([&] {
    if (world.is_root()) reporter_ = std::make_unique<Reporter>(settings_, totals_, planned_cases);
  });
  const bool leads = teams.leader_of(teams.of_process(world.process())) == world.process();
  if (teams.count > 1 && !teams.are_threads() && leads) mail_.emplace();
}

// Only a trace asks how far the run has come, and that has one team.
Record Collector::recorded(const Outcome& outcome) const {
  return record_of(outcome, settings_, files_, teams_.count == 1 ? reporter_->totals() : totals_);
}

void Collector::add(Index position, const Outcome& outcome, std::string printed) {
  Record record = recorded(outcome);
  record.printed = std::move(printed);
  send({.kind = Letter::record, .position = position, .content = std::move(record)});
}

void Collector::print(const std::string& text) {
  if (reporter_) reporter_->print(text);
}

void Collector::send(Letter letter) {
  const std::lock_guard held(mutex_);
  if (reporter_) return take(std::move(letter));
  nlohmann::json fields{letter.kind, letter.position, letter.reason};
  if (letter.content) fields.push_back(*letter.content);
  std::string bytes;
  nlohmann::json::to_msgpack(fields, bytes);
  mail_.value().post(0, std::move(bytes));
}

// The root writes only to close the run.
void Collector::take_mail() {
  if (!mail_) return;
  for (const std::string& bytes : mail_->collect()) {
    if (!reporter_) {
      is_closed_ = true;
      continue;
    }
    const auto fields = nlohmann::json::from_msgpack(bytes);
    Letter letter{.kind = fields[0], .position = fields[1], .reason = fields[2]};
    if (fields.size() > 3) letter.content = fields[3].get<Record>();
    const bool ends_run = letter.kind == Letter::interruption;
    take(std::move(letter));
    if (ends_run) world_.abort(3);
  }
}

void Collector::take(Letter letter) {
  switch (letter.kind) {
    case Letter::record:
      if (is_closed_ && !has_lost_device_) return;
      waiting_.emplace(letter.position, std::move(letter.content.value()));
      while (!is_closed_ && waiting_.contains(reported_)) {
        const auto next = waiting_.extract(reported_);
        const bool fails_run = reporter_->add(next.mapped());
        ++reported_;
        if (!fail_fast_ || !fails_run || reported_ == planned_cases_) continue;
        waiting_.clear();
        close("--fail-fast stopped it");
        if (teams_.count > 1) finish_early();
      }
      return;
    case Letter::leaving:
      --teams_at_work_;
      if (letter.reason.empty()) return;
      has_lost_device_ = true;
      close(letter.reason);
      incomplete_ = letter.reason;
      return;
    case Letter::interruption:
      if (early_end_) world_.abort(early_end_->status);
      report_waiting();
      if (letter.content) reporter_->add(*letter.content);
      reporter_->finish(letter.reason);
      return;
  }
}

// A run that is cut short keeps the cases that are finished, also those after a gap.
void Collector::report_waiting() {
  for (const auto& [position, record] : std::exchange(waiting_, {})) reporter_->add(record);
}

// The cases that other teams are in are not wanted, so they get a moment to end and no more.
void Collector::finish_early() {
  constexpr double moment = 2;
  early_end_ = {.status = reporter_->finish(incomplete_), .deadline = now_in_seconds() + moment};
}

void Collector::close(const std::string& reason) {
  if (std::exchange(is_closed_, true)) return;
  incomplete_ = reason;
  for (int team = 1; mail_ && team < teams_.count; ++team) mail_->post(teams_.leader_of(team), "");
}

bool Collector::is_closed() {
  const std::lock_guard held(mutex_);
  take_mail();
  return is_closed_;
}

void Collector::tick() {
  const std::lock_guard held(mutex_);
  take_mail();
  if (reporter_) reporter_->checkpoint();
  if (early_end_ && teams_at_work_ > 0 && now_in_seconds() > early_end_->deadline)
    world_.abort(early_end_->status);
}

void Collector::interrupt(const Error& reason, const Outcome* unfinished) {
  Letter letter{.kind = Letter::interruption, .reason = reason.what()};
  if (unfinished != nullptr) {
    letter.content = recorded(*unfinished);
    if (reason.code() == Code::timeout) letter.reason = "a case timed out";
  }
  tick();
  send(std::move(letter));
  if (reporter_) return;
  // The root ends all processes once it has saved the reports.
  const double patience = now_in_seconds() + 10;
  while (now_in_seconds() < patience) {
    tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

void Collector::leave(const std::string& loss) { send({.kind = Letter::leaving, .reason = loss}); }

int Collector::finish() {
  const auto is_over = [&] {
    const std::lock_guard held(mutex_);
    take_mail();
    if (reporter_ && teams_at_work_ == 0) close("");
    return is_closed_ && (!reporter_ || teams_at_work_ == 0) && (!mail_ || mail_->is_all_sent());
  };
  if (!reporter_ && !mail_) return 0;
  while (!is_over()) std::this_thread::sleep_for(std::chrono::microseconds(200));
  if (!reporter_) return 0;
  const std::lock_guard held(mutex_);
  report_waiting();
  const int status = reporter_->finish(incomplete_);
  return has_lost_device_ ? 3 : status;
}

}  // namespace distop
