#pragma once

#include <map>

#include "comm/mail.hpp"
#include "report/reporter.hpp"

namespace distop {

// Teams run cases side by side. Each is some processes, of which the first leads, or in a run of
// one process a thread.
struct Teams {
  int count = 1;
  int processes = 1;

  bool are_threads() const { return count > 1 && processes == 1; }
  int of_process(int process) const;
  int leader_of(int team) const;
  // In each round of `count` cases every team has one. Rounds are turned at random, so that no
  // pattern of a sweep gives one team all the slow cases.
  int of_case(Index position) const;
};

// Brings the records of all teams to the root's Reporter, in the order of their cases. Each process
// has one, which the leaders' threads and their watchdogs call.
class Collector {
 public:
  // All processes make it together. `totals` has what is known before any case runs.
  Collector(World& world, Teams teams, ReportSettings settings, Totals totals, Index planned_cases,
            bool fail_fast);

  const Teams& teams() const { return teams_; }
  const Words& environment() const { return totals_.environment; }

  // `printed` goes ahead of the case's line.
  void add(Index position, const Outcome& outcome, std::string printed);
  // At once, and so only for a team that works alone.
  void print(const std::string& text);
  // Whether no further case is wanted.
  bool is_closed();
  // For a watchdog: moves the mail, and saves the reports now and then.
  void tick();
  // For a watchdog that is about to end the process. `unfinished` is the case that it was in.
  void interrupt(const Error& reason, const Outcome* unfinished);

  // A team has run its last case. `loss` is why its GPU has failed for good, if it has.
  void leave(const std::string& loss);
  // Waits for all teams. The root gets the exit status.
  int finish();

 private:
  struct Letter {
    enum Kind { record, leaving, interruption };

    Kind kind;
    Index position = 0;
    std::optional<Record> content = {};
    std::string reason = {};
  };

  struct EarlyEnd {
    int status;
    double deadline;
  };

  Record recorded(const Outcome& outcome) const;
  void send(Letter letter);
  void take(Letter letter);
  void take_mail();
  void close(const std::string& reason);
  void finish_early();
  void report_waiting();

  World& world_;
  Teams teams_;
  ReportSettings settings_;
  std::vector<ReportFile> files_;
  Totals totals_;
  Index planned_cases_;
  bool fail_fast_;
  std::optional<Mail> mail_;  // among the leaders of several teams of processes
  std::recursive_mutex mutex_;
  bool is_closed_ = false;

  std::unique_ptr<Reporter> reporter_;  // these on the root
  std::map<Index, Record> waiting_;     // for an earlier case
  Index reported_ = 0;
  int teams_at_work_;
  std::string incomplete_;
  bool has_lost_device_ = false;
  std::optional<EarlyEnd> early_end_;
};

}  // namespace distop
