#include <CLI/CLI.hpp>
#include <filesystem>

#include "core/error.hpp"
#include "inline_case.hpp"
#include "runtime/fault.hpp"
#include "search/options.hpp"
#include "settings.hpp"
#include "usage.hpp"

namespace distop {
namespace {

void add_choice(CLI::App& app, const std::string& name, std::string& value, const std::string& help,
                const Words& choices) {
  app.add_option(name, value, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case).description(""))
      ->type_name(join(choices, "|"));
}

// A unit without its B counts in powers of two, as in Slurm.
CLI::Validator bytes_with_unit() {
  std::map<std::string, double> units{{"b", 1}};
  int power = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    ++power;
    units[prefix + "b"] = std::pow(1000, power);
    units[prefix] = units[prefix + "ib"] = std::pow(1024, power);
  }
  return CLI::AsNumberWithUnit(units).description("");
}

// What needs more than parsing before it is a setting.
struct RawFlags {
  std::string shard = "1/1";
  std::string dtype;
  Index rank = -1;
};

void add_list(CLI::App& app, const std::string& name, Words& values, const std::string& help,
              const std::string& type) {
  app.add_option(name, values, help)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name(type);
}

void add_case_flags(CLI::App& app, Settings& s, RawFlags& raw) {
  app.option_defaults()->group("Cases");
  add_list(app, "--scenario", s.scenarios, "the same as FILE: a file, a folder, or - for stdin",
           "PATH");
  app.add_option("--op", s.op, "a case without a file; for fuzz, the only op")->type_name("NAME");
  app.add_option("--shape", s.shape, "its first input's shape")->type_name("1,5,10,10");
  app.add_option("--partition", s.partition, "that input's parts along each dimension")
      ->type_name("1,1,2,2");
  app.add_option("--placements", s.placements, "or its placement on each axis of --mesh")
      ->type_name("S0,R");
  app.add_option("--to", s.to, "its output's partition or placements")->type_name("1,1,4,1");
  app.add_option("--mesh", s.mesh, "the grid of ranks in every case; also as 2,4")
      ->type_name("dp=2,tp=4");
  app.add_option("--dtype", raw.dtype, "the dtype of every case, such as bfloat16")
      ->type_name("NAME");
  add_list(app, "--set", s.sets, "override a dotted path in every case; repeatable", "PATH=VALUE");
  add_list(app, "--plugin", s.plugins, "load ops from a shared library; repeatable", "LIB");
  app.add_flag("--hard", s.hard, "also run each case on each hard fill that its ops allow");
  app.add_option("--config", s.config, "JSON defaults for these flags")->type_name("FILE");
  app.option_defaults()->group("Choosing");
  add_list(app, "--filter", s.filters, "only names that match; * and ? are special", "GLOB");
  add_list(app, "--exclude", s.excludes, "no names that match", "GLOB");
  add_list(app, "--case", s.names, "only the case, or the sweep, with exactly this name", "NAME");
  app.add_option("--last-failed", s.last_failed,
                 "only what failed in this JSON report; all if nothing did")
      ->type_name("REPORT");
  app.add_option("--shard", raw.shard, "the Ith of N shards, counted from 1")->type_name("I/N");
  app.add_flag("--list", s.list, "print the chosen names and stop");
  app.add_flag("--fail-fast", s.fail_fast, "stop at the first case that does not pass");
}

void add_run_flags(CLI::App& app, Settings& s) {
  const auto within = [](auto least, auto most) { return CLI::Range(least, most).description(""); };
  app.option_defaults()->group("Running");
  add_choice(app, "--backend", s.backend, "where kernels run", {"auto", "cpu", "cuda"});
  add_choice(app, "--reference", s.reference, "what results are compared with",
             {"auto", "float64", "backend"});
  app.add_option("--tile", s.tile, "check tensors of N elements or more in tiles of N (1048576)")
      ->check(within(Index{1}, Index{1} << 40))
      ->type_name("N");
  app.add_option("--seed", s.seed, "for all random data (0)")
      ->check(CLI::NonNegativeNumber.description(""))
      ->type_name("N");
  app.add_option("--threads", s.threads, "per process or job; by default its share of the cores")
      ->check(within(1, 1024))
      ->type_name("N");
  app.add_option("--jobs", s.jobs,
                 "run this many cases side by side, on teams of processes or on threads")
      ->check(within(1, 4096))
      ->type_name("N");
  app.add_option("--timeout", s.timeout, "the limit per case (600); for test, per pass (30)")
      ->check(within(1e-3, 1e9))
      ->type_name("SECONDS");
  add_choice(app, "--inject", s.inject, "plant a fault, to see the checks catch it",
             words_of(fault_names));
  app.add_flag("--tf32", s.tf32, "let the GPU multiply float32 as TF32; widens the tolerance");
  app.add_flag("--no-cudnn", s.no_cudnn, "convolve on distop's own slow GPU kernel");
  app.add_flag("--device-messages", s.device_messages,
               "send straight from GPU memory; needs a CUDA-aware MPI");
  app.add_flag("--no-fold", s.no_fold, "refuse cases with more ranks than processes");
  app.add_flag("--strict", s.strict, "fail a pass that is inconclusive, or of a case with xfail");
  app.add_flag("--bench", s.bench, "also time each case");
  app.option_defaults()->group("Comparing layouts");
  app.add_option("--search", s.search,
                 "take the best ten partitions of the first input over N ranks")
      ->check(within(Index{1}, max_ranks))
      ->type_name("N");
  app.add_option("--memory", s.memory,
                 "the most that a rank may need in those, such as 80GB or 1.5GiB")
      ->transform(bytes_with_unit())
      ->type_name("SIZE");
  app.add_option("--latency", s.latency_us, "for estimates: microseconds per message (2)")
      ->check(within(0.0, 1e9))
      ->type_name("US");
  app.add_option("--bandwidth", s.bandwidth_gb, "GB/s between ranks (10)")
      ->check(within(1e-9, 1e15))
      ->type_name("RATE");
  app.add_option("--gflops", s.gflops, "GFLOP/s per rank (100)")
      ->check(within(1e-9, 1e15))
      ->type_name("RATE");
  app.add_option("--memory-bandwidth", s.memory_gb, "GB/s per rank (20)")
      ->check(within(1e-9, 1e15))
      ->type_name("RATE");
  app.option_defaults()->group("For one command");
  app.add_option("--step", s.step, "plan: one step of a chain in full, by number or name; or all")
      ->type_name("N");
  app.add_option("--against", s.against, "check: the --dump folder that holds the results")
      ->type_name("DIR");
  app.add_option("--cases", s.cases, "fuzz: how many (1000); test: per subject (100)")
      ->check(within(Index{1}, Index{100000000}))
      ->type_name("N");
  app.add_option("--ranks", s.ranks, "test: the largest mesh (4)")
      ->check(within(Index{1}, Index{1024}))
      ->type_name("N");
  add_list(app, "--sizes", s.sizes, "test: fix sizes and params", "b=1,tp=2");
  app.add_option("--python", s.python, "test: by default the active environment's")
      ->type_name("EXE");
  add_list(app, "--preload", s.preload, "test: import a slow library once for all ranks", "MODULE");
  app.add_flag("--keep-going", s.keep_going,
               "test: run a subject's other cases after one has failed, and count them by cut");
  app.add_option("--shrink", s.shrink, "test: seconds for shrinking a failure (30)")
      ->check(within(0.0, 1e9))
      ->type_name("S");
  app.add_option("--out", s.out, "fuzz: where the shrunk case goes")->type_name("FILE");
}

void add_output_flags(CLI::App& app, Settings& s, RawFlags& raw) {
  app.option_defaults()->group("Output");
  app.add_option("--json", s.json, "the report; - is stdout")->type_name("FILE");
  app.add_option("--junit", s.junit, "JUnit XML, for CI")->type_name("FILE");
  app.add_option("--html", s.html, "one page with pictures")->type_name("FILE");
  app.add_option("--trace", s.trace, "stages and waits, for Perfetto")->type_name("FILE");
  app.add_option("--baseline", s.baseline,
                 "compare with this JSON report; fail only for a new failure")
      ->type_name("REPORT");
  app.add_option("--dump", s.dump, "write every tensor as .npy files")->type_name("DIR");
  app.add_flag("--print", s.print, "print each rank's blocks");
  app.add_option("--rank", raw.rank, "list only this rank's blocks")
      ->check(CLI::Range(Index{0}, max_ranks - 1).description(""))
      ->type_name("R");
  add_choice(app, "--color", s.color, "auto honours NO_COLOR", {"auto", "always", "never"});
  app.add_flag("--brief", s.brief, "detail only for cases that do not pass");
  app.add_flag("-v,--verbose", s.verbosity, "log to stderr");
  app.add_flag("-q,--quiet", s.quiet, "print only what does not pass");
  app.add_flag("--version", s.version, "print the version, libraries and backends");
  app.set_help_flag("-h,--help", "print this help")->group("Output");
}

// Every flag belongs to the program, and a command passes them on. So each may stand before or
// after any command.
void add_commands(CLI::App& app, Settings& s) {
  app.require_subcommand(0, 1);
  app.fallthrough();
  for (const std::string& name : command_names()) app.add_subcommand(name)->set_help_flag();
  app.get_subcommand("test")
      ->add_option("PATH", s.paths)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  for (const char* name : {"ops", "completion", "help"})
    app.get_subcommand(name)->add_option("NAME", s.topic);
}

void describe_program(CLI::App& app, Settings& settings, RawFlags& raw) {
  app.allow_extras();
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  add_commands(app, settings);
  add_case_flags(app, settings, raw);
  add_run_flags(app, settings);
  add_output_flags(app, settings, raw);
}

Words flag_names(CLI::App& app, const std::string& prefix) {
  Words names;
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back(prefix + name);
  }
  return names;
}

// What is neither a flag nor a command is a scenario's path.
Words paths_among_extras(CLI::App& app, const std::string& command) {
  Words paths;
  bool has_passed_flags = false;
  for (const std::string& extra : app.remaining(/*recurse=*/true)) {
    if (extra == "--" && !std::exchange(has_passed_flags, true)) continue;
    // A script's unset variable may leave an empty word after the command.
    if (extra.empty() && !app.get_subcommands().empty()) continue;
    if (extra.starts_with('-') && extra != "-" && !has_passed_flags) {
      fail(Code::bad_value, "", "unknown argument \"{}\". {} See distop --help.", extra,
           suggestion(split(extra, '=')[0], flag_names(app, "--")));
    }
    if (!suits("--scenario", command))
      fail(Code::bad_value, "", "unexpected argument \"{}\". See distop {} --help.", extra,
           command);
    paths.push_back(extra);
  }
  return paths;
}

// They count as --scenario does, so that a config's gives way to them.
void take_paths(CLI::App& app, const Words& paths, Settings& settings) {
  if (paths.empty()) return;
  const bool is_dump = settings.command == "check" && app.count("--against") == 0 &&
                       paths.size() == 1 && !std::filesystem::is_regular_file(paths[0]) &&
                       paths[0] != "-";
  app.get_option(is_dump ? "--against" : "--scenario")->add_result(paths)->run_callback();
  if (app.get_subcommands().empty()) settings.bare_word = paths[0];
}

bool is_only_for_test(const std::string& flag) {
  return std::ranges::all_of(command_names(), [&](const std::string& command) {
    return suits(flag, command) == (command == "test");
  });
}

// A config file may serve several commands, so this is asked of the command line alone.
void refuse_misplaced(CLI::App& app, bool is_test) {
  const Words not_test = {"--scenario", "--op",      "--shape",   "--partition",  "--to",
                          "--set",      "--inject",  "--against", "--out",        "--dump",
                          "--print",    "--bench",   "--trace",   "--hard",       "--reference",
                          "--tile",     "--no-fold", "--mesh",    "--placements", "--dtype"};
  for (const std::string& flag : is_test ? not_test : flag_names(app, "--")) {
    if (app.count(flag) > 0 && (is_test || is_only_for_test(flag)))
      fail(Code::bad_value, "", "{} is {} for distop test.", flag, is_test ? "not" : "only");
  }
  if (app.count("--memory") > 0 && app.count("--search") == 0 && app.count("--config") == 0)
    fail(Code::bad_value, "", "--memory limits what --search finds, so it needs --search N.");
}

Words idle_flags(CLI::App& app, const std::string& command) {
  const Words rates = {"--latency", "--bandwidth", "--gflops", "--memory-bandwidth"};
  const bool shows_estimates =
      command == "plan" || app.count("--search") + app.count("--bench") + app.count("--html") > 0;
  Words idle = flag_names(app, "--");
  std::erase_if(idle, [&](const std::string& flag) {
    const bool is_rate = std::ranges::count(rates, flag) > 0;
    return app.count(flag) == 0 || (suits(flag, command) && (!is_rate || shows_estimates));
  });
  return idle;
}

void apply_config(CLI::App& app, const std::string& file, const ConfigValues& config) {
  for (const auto& [key, values, is_boolean] : config) {
    const std::string name = join(split(key, '_'), "-");
    CLI::Option* option = app.get_option_no_throw((name.size() == 1 ? "-" : "--") + name);
    if (option == nullptr || name == "config" || name == "help") {
      fail(Code::unknown_key, "", "{}: unknown key \"{}\". {}", file, key,
           suggestion(key, flag_names(app, "")));
    }
    if (option->count() > 0 || values.empty()) continue;
    if (is_boolean && option->get_expected_min() > 0) {
      if (values[0] == "false") continue;
      fail(Code::bad_value, "", "{}: {}: needs a value, as --{} does, or false for none.", file,
           key, name);
    }
    try {
      // A list such as a shape is one value, with commas.
      const bool is_one_list = option->get_type_name().find(',') != std::string::npos;
      option->add_result(is_one_list ? Words{join(values, ",")} : values)->run_callback();
    } catch (const CLI::Error& error) {
      fail(Code::bad_value, "", "{}: {}: {}", file, key, error.what());
    }
  }
}

void read_shard(const std::string& text, Settings& settings) {
  char slash = 0;
  std::istringstream stream(text);
  stream >> settings.shard >> slash >> settings.shards;
  if (!stream || !stream.eof() || slash != '/' || settings.shard < 1 ||
      settings.shard > settings.shards) {
    fail(Code::bad_value, "", "--shard takes I/N with I from 1 to N, not \"{}\".", text);
  }
}

}  // namespace

std::vector<FlagInfo> all_flags() {
  CLI::App app;
  Settings settings;
  RawFlags raw;
  describe_program(app, settings, raw);
  std::vector<FlagInfo> flags;
  for (const CLI::Option* option : app.get_options()) {
    flags.push_back({.name = "--" + option->get_lnames()[0],
                     .letter = option->get_snames().empty() ? "" : "-" + option->get_snames()[0],
                     .value = option->get_expected_min() > 0 ? option->get_type_name() : "",
                     .help = option->get_description(),
                     .group = option->get_group()});
  }
  return flags;
}

Settings parse_flags(const Words& arguments, const ConfigValues& config) {
  Settings settings;
  settings.program = arguments.at(0);
  CLI::App app("", "distop");
  RawFlags raw;
  describe_program(app, settings, raw);
  try {
    app.parse(Words(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::CallForHelp&) {
    settings.topic = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name();
    settings.command = "help";
    return settings;
  } catch (const CLI::Error& error) {
    fail(Code::bad_value, "", "{}. See distop --help.", error.what());
  }
  for (const CLI::App* chosen : app.get_subcommands()) settings.command = chosen->get_name();
  take_paths(app, paths_among_extras(app, settings.command), settings);
  refuse_misplaced(app, settings.command == "test");
  settings.idle_flags = idle_flags(app, settings.command);
  std::set<std::string> stated;
  for (const char* flag : {"--set", "--dtype", "--mesh"}) {
    if (app.count(flag) > 0) stated.insert(flag);
  }
  apply_config(app, settings.config, config);
  if (settings.command == "test") {
    const SearchOptions usual;
    if (app.count("--cases") == 0) settings.cases = usual.cases;
    if (app.count("--timeout") == 0) settings.timeout = usual.timeout;
  }
  if (std::isnan(settings.timeout + settings.latency_us + settings.bandwidth_gb + settings.gflops +
                 settings.memory_gb + settings.shrink.value_or(0))) {
    fail(Code::bad_value, "", "--timeout, --shrink and the rates must be numbers.");
  }
  if (!(settings.memory.value_or(1) > 0))
    fail(Code::bad_value, "", "--memory takes a size above 0, such as 80GB.");
  read_shard(raw.shard, settings);
  if (!suits("--search", settings.command)) settings.search.reset();
  if (raw.rank >= 0) settings.rank = raw.rank;
  // --set wins over these, unless it is only the config's.
  const auto add_set = [&](const char* flag, const std::string& set) {
    const bool wins = stated.contains(flag) && !stated.contains("--set");
    settings.sets.insert(wins ? settings.sets.end() : settings.sets.begin(), set);
  };
  if (!raw.dtype.empty()) add_set("--dtype", "dtype=" + raw.dtype);
  if (!settings.mesh.empty() && suits("--mesh", settings.command))
    add_set("--mesh", "mesh=" + to_text(mesh_of_flag(settings.mesh)));
  return settings;
}

}  // namespace distop
