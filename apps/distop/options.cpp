#include "options.hpp"

#include <set>

#include "comm/launcher.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"
#include "core/npy.hpp"

namespace distop {
namespace {

// The flags that a case's outcome depends on.
Words rerun_flags(const Settings& settings) {
  Words words;
  const auto add = [&](const char* flag, const std::string& value, const char* usual = "") {
    if (value != usual) words.insert(words.end(), {flag, value});
  };
  for (const std::string& plugin : settings.plugins) add("--plugin", plugin);
  add("--against", settings.against);
  add("--seed", std::to_string(settings.seed), "0");
  add("--backend", settings.backend, "auto");
  add("--reference", settings.reference, "auto");
  if (settings.tile) add("--tile", std::to_string(*settings.tile));
  add("--threads", std::to_string(settings.threads), "0");
  add("--inject", settings.inject);
  add("--timeout", fmt::format("{:g}", settings.timeout), "600");
  if (settings.strict) words.emplace_back("--strict");
  if (settings.bench) words.emplace_back("--bench");
  if (settings.tf32) words.emplace_back("--tf32");
  if (settings.no_cudnn) words.emplace_back("--no-cudnn");
  if (settings.device_messages) words.emplace_back("--device-messages");
  return words;
}

BatchOptions batch_options(const Settings& settings, const Backend* backend) {
  RunOptions run;
  if (settings.reference == "backend") run.judge.reference = ReferenceKind::backend;
  if (settings.reference == "float64") run.judge.reference = ReferenceKind::float64;
  Arithmetic& arithmetic = run.judge.arithmetic;
  arithmetic.on_gpu = backend != nullptr && !backend->on_host();
  arithmetic.tf32 = settings.tf32 && (settings.command == "check" || arithmetic.on_gpu);
  if (!settings.inject.empty())
    run.fault = static_cast<FaultKind>(std::ranges::find(fault_names, settings.inject) -
                                       fault_names.begin());
  run.tile = settings.tile.value_or(default_tile);
  run.no_fold = settings.no_fold;
  run.bench = settings.bench;
  run.trace = !settings.trace.empty();
  return {.run = run,
          .seed = settings.seed,
          .timeout = settings.timeout,
          .against = settings.command == "check" ? settings.against : ""};
}

// A variable may be set on one node alone, so all processes are asked.
Words arithmetic_environment(World& world, const Backend* backend) {
  if (backend == nullptr) return {};
  Words own;
  for (const std::string& name : backend->arithmetic_variables()) {
    const std::string value = environment(name.c_str());
    if (!value.empty()) own.push_back(name + "=" + shell_quoted(printable(value)));
  }
  std::string lines = join(world.gather(join(own, "\n")), "\n");
  world.broadcast(lines);
  const Words assignments = split(lines, '\n');
  std::set<std::string> all(assignments.begin(), assignments.end());
  all.erase("");
  return words_of(all);
}

bool is_scenario_file(const std::string& path) {
  if (!is_replaceable(path)) return false;
  try {
    if (is_own_json(read_start(path, 64))) return false;
    const Json json = parse_json(read_file(path, largest_file));
    const Json& first = json.is_array() && !json.empty() ? json[0] : json;
    return (first.contains("inputs") || first.contains("cases")) && !first.contains("summary");
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

ReportSettings report_settings(const Settings& settings) {
  Detail detail;
  detail.only_rank = settings.rank;
  detail.planning = settings.command == "plan";
  detail.step = settings.step;
  detail.rates = {.latency = settings.latency_us * 1e-6,
                  .bandwidth = settings.bandwidth_gb * 1e9,
                  .flops = settings.gflops * 1e9,
                  .memory_bandwidth = settings.memory_gb * 1e9};
  return {.json = settings.json,
          .junit = settings.junit,
          .html = settings.html,
          .trace = settings.command == "test" ? "" : settings.trace,
          .baseline = settings.baseline,
          .detail = detail,
          .is_timed = settings.bench && settings.command != "check",
          .is_shard = settings.shards > 1,
          .brief = settings.brief || settings.command == "fuzz",
          .quiet = settings.quiet,
          .color = settings.color};
}

void require_outputs_elsewhere(const Settings& settings, Words inputs) {
  inputs.insert(inputs.end(), {settings.config, settings.baseline});
  inputs.insert(inputs.end(), settings.plugins.begin(), settings.plugins.end());
  for (const std::string& output :
       {settings.json, settings.junit, settings.html, settings.trace, settings.out}) {
    if (output.empty() || output == "-") continue;
    if (std::ranges::any_of(inputs,
                            [&](const auto& input) { return is_same_file(input, output); })) {
      fail(Code::bad_value, "", "{} is read by this run, so a report cannot be written over it.",
           output);
    }
    // As when a shell has made `--json *.json` of it.
    if (output != settings.out && is_scenario_file(output))
      fail(Code::bad_value, "", "{} is a scenario, so a report cannot be written over it.", output);
    // Reports are begun before any case is read, so it is not yet known which arrays those name.
    if (is_npy_file(output) || (settings.command == "test" && output.ends_with(".py"))) {
      fail(Code::bad_value, "",
           "{} may be read by this run, so a report cannot be written over it.", output);
    }
  }
}

Totals totals_at_start(const Settings& settings) {
  Totals totals;
  totals.command = settings.command;
  totals.program_version = DISTOP_VERSION;
  totals.seed = settings.seed;
  if (settings.command != "fuzz") totals.scenarios = settings.scenarios;
  if (settings.command == "check") totals.against = settings.against;
  return totals;
}

Collector start_reports(const Settings& settings, World& world, const Backend* backend, Teams teams,
                        Index planned_cases) {
  Totals totals = totals_at_start(settings);
  totals.backend = backend != nullptr ? backend->name() : "none";
  totals.environment = arithmetic_environment(world, backend);
  totals.processes = world.size();
  // Before any case runs, so that no finding is lost for want of a place.
  world.together([&] {
    if (!world.is_root()) return;
    if (backend != nullptr) totals.device = backend->description();
    if (!settings.out.empty()) {
      make_folder_for(settings.out);
      const OutputFile probe(settings.out);
    }
    if (settings.dump.empty() || backend == nullptr) return;
    make_folder(settings.dump);
    const OutputFile probe(settings.dump + "/.probe");
  });
  return {world, teams, report_settings(settings), totals, planned_cases, settings.fail_fast};
}

ReportedBatch start_batch(const Settings& settings, World& team, Backend* backend,
                          Collector& collector) {
  Words start = launcher_words(team.size());
  start.push_back(settings.program);
  if (settings.command == "plan" || settings.command == "check") start.push_back(settings.command);
  const ReportOptions options{.dump = settings.dump,
                              .print = settings.print,
                              .printed_rank = settings.rank,
                              .strict = settings.strict,
                              .rerun_start = start,
                              .rerun_end = rerun_flags(settings)};
  return {batch_options(settings, backend), options, team, backend, collector};
}

Overrides read_overrides(const Settings& settings) {
  Overrides overrides;
  for (const std::string& set : settings.sets) {
    const std::size_t equals = set.find('=');
    if (equals == std::string::npos || equals == 0)
      fail(Code::bad_value, "", "--set takes PATH=VALUE, not \"{}\".", set);
    Json& value = overrides.emplace_back(set.substr(0, equals), set.substr(equals + 1)).second;
    try {
      value = parse_json(set.substr(equals + 1));
    } catch (const Error&) {
      continue;  // what is not JSON is a string
    }
  }
  return overrides;
}

}  // namespace distop
