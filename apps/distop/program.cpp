#include "program.hpp"

#include <malloc.h>

#include <csignal>

#include "comm/crash.hpp"
#include "comm/launcher.hpp"
#include "comm/log.hpp"
#include "commands.hpp"
#include "core/environment.hpp"
#include "core/files.hpp"
#include "kernels/cpu/cpu.hpp"
#include "ops/plugin.hpp"
#include "ops/registry.hpp"
#include "scenario/manual.hpp"
#include "scenario/read.hpp"
#include "session/run.hpp"
#include "usage.hpp"

namespace distop {
namespace {

// Before MPI starts, or without it, only the launcher knows.
bool is_first_task() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (!environment(name).empty()) return environment(name) == "0";
  }
  return true;
}

// Unless it `has_lines`, a line break is part of a user's text.
int complain(const Error& error, bool has_lines) {
  const std::string text = fmt::format("distop: {}", error.what());
  for (const std::string& line : has_lines ? split(text, '\n') : Words{text})
    std::fputs(printable(line).append("\n").c_str(), stderr);
  return is_fault(error.code()) ? 3 : 2;
}

int say(const std::string& text) {
  write_file("-", text);
  return 0;
}

ConfigValues read_config(const std::string& file, World& world) {
  const std::string bytes = world.from_root([&] { return read_file(file, largest_file); });
  ConfigValues values;
  try {
    const Json json = parse_json(bytes);
    require_known_version(Node(json, ""));
    for (const auto& [key, node] : Node(json, "").members()) {
      if (key == "description" || key == "$schema" || key == "version") continue;
      const auto text = [](const Json& value) {
        if (value.is_string()) return value.get<std::string>();
        const bool whole = value.is_number_float() && value == std::floor(value.get<double>());
        return whole ? fmt::format("{:.0f}", value.get<double>()) : to_text(value);
      };
      values.push_back({.key = key, .is_boolean = node.json().is_boolean()});
      Words& words = values.back().words;
      for (const auto& item : node.json().items()) {
        words.push_back(node.json().is_object() ? item.key() + "=" + to_text(item.value())
                                                : text(item.value()));
      }
    }
  } catch (const Error& error) {
    fail(error.code(), "", "{}: {}", file, error.with_path());
  }
  return values;
}

std::unique_ptr<Backend> choose_backend(const Settings& settings, const CudaLoader& load_cuda,
                                        World& world, int thread, int threads) {
  std::unique_ptr<Backend> gpu;
  std::string lack = "it was not asked for";
  if (settings.backend == "cuda" || (settings.backend == "auto" && settings.command != "check")) {
    try {
      gpu = load_cuda({.index_on_node = world.index_on_node() + thread,
                       .tf32 = settings.tf32,
                       .cudnn = !settings.no_cudnn,
                       .log = log_info,
                       .warn = log_warning});
      lack.clear();
    } catch (const Error& error) {
      lack = error.what();
    }
  }
  const Words lacks = world.gather(lack);
  world.together([&] {
    const auto first = std::ranges::find_if_not(lacks, &std::string::empty);
    const Index usable = std::ranges::count(lacks, "");
    if (first == lacks.end() || (usable == 0 && settings.backend != "cuda")) return;
    if (usable == 0) fail(Code::runtime, "", "--backend cuda: {}", *first);
    fail(Code::runtime, "",
         "only {} of {} processes have a usable GPU. On process {}: {} Use --backend cpu, or leave "
         "that machine out.",
         usable, world.size(), first - lacks.begin(), *first);
  });
  if (gpu && settings.device_messages) world.together([&] { world.allow_device_memory(); });
  if (gpu && !environment("DISTOP_EXACT_ALLOCATIONS").empty()) gpu->memory().use_exact_sizes();
  if (gpu) return gpu;
  log_debug("no GPU: " + lack);
  return make_cpu_backend(settings.threads > 0 ? settings.threads
                                               : std::max(world.fair_threads() / threads, 1));
}

void warn_of_idle_flags(const Settings& settings) {
  for (const std::string& flag : settings.idle_flags)
    log_warning(fmt::format("warning: {} has no effect on distop {}.", flag, settings.command));
  const std::string outputs = settings.json + settings.junit + settings.html + settings.dump;
  if (settings.list && settings.config.empty() && !outputs.empty())
    log_warning("warning: --list writes no report and no dump.");
}

int dispatch(const Words& arguments, Settings settings, World& world, const CudaLoader& load_cuda) {
  if (!settings.config.empty())
    settings = parse_flags(arguments, read_config(settings.config, world));
  start_logging(world.process(), settings.verbosity);
  if (world.is_root() && !world.allows_second_thread())
    log_warning(
        "warning: this MPI allows no second thread, so a timeout cannot say who is waiting.");
  if (world.is_root()) warn_of_idle_flags(settings);
  world.together([&] {
    for (const std::string& plugin : settings.plugins) load_plugin(plugin);
  });
  // The build runs `distop schema`, so an op without a reference stops that too.
  for (const OpInfo& op : all_ops()) {
    require_reference(op);
    if (op.shadows_built_in && world.is_root())
      log_warning(fmt::format("warning: the plugin's op {} takes the place of distop's.", op.name));
  }
  if (settings.command == "schema") return say(to_text(scenario_schema(), 1) + "\n");
  if (settings.command == "ops") {
    return say(settings.topic.empty() ? ops_overview()
                                      : op_details(read_op(Node(Json(settings.topic), ""))));
  }
  if (settings.jobs > 1 && settings.command == "fuzz" && world.is_root())
    log_warning(
        "warning: distop fuzz runs one case at a time, whatever --jobs says. "
        "--shard splits it into several runs.");
  if (settings.command == "test") return run_tests(settings, world);
  const auto make_backend = [&](World& own, int thread, int threads) -> std::unique_ptr<Backend> {
    if (settings.command == "plan" || settings.list) return nullptr;
    std::unique_ptr<Backend> backend = choose_backend(settings, load_cuda, own, thread, threads);
    log_info(fmt::format("backend {}: {}", backend->name(), backend->description()));
    return backend;
  };
  if (settings.command == "fuzz") return run_fuzz(settings, world, make_backend(world, 0, 1).get());
  return run_scenarios(settings, world, make_backend);
}

}  // namespace

int run_program(const Words& arguments, const CudaLoader& load_cuda) {
  reserve_standard_streams();
  // The judge makes and drops large arrays. Keeping their pages spares the kernel zeroing new ones.
  mallopt(M_MMAP_MAX, 0);              // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 1 << 30);  // NOLINT(concurrency-mt-unsafe)
  std::signal(SIGXFSZ, SIG_IGN);       // so that a file size limit is an error like a full disk
  std::signal(SIGPIPE, SIG_IGN);       // and a closed pipe does not lose the reports
  std::unique_ptr<World> world;
  int status = 0;
  bool runs_python = false;
  try {
    const Settings settings = parse_flags(arguments);
    runs_python = settings.command == "test";
    const bool distributed =
        (settings.command == "run" || settings.command == "fuzz") && !settings.version;
    if (!distributed && !is_first_task()) return 0;
    if (settings.command == "help") return say(help_text(settings.topic));
    if (settings.command == "man") return say(man_page());
    if (settings.command == "completion") return say(completion_script(settings.topic));
    if (settings.version) {
      return say(fmt::format("distop {}\nMPI: {}\ncpu backend: {}\ncuda backend: {}\n",
                             DISTOP_VERSION, World::library_version(), cpu_libraries(),
                             has_cuda_module() ? DISTOP_CUDA_LIBRARIES : "not built"));
    }
    world = distributed ? World::launch() : std::make_unique<World>();
    const CrashGuard guard;  // after MPI, which has handlers of its own
    status = dispatch(arguments, settings, *world, load_cuda);
  } catch (...) {
    if (world ? world->is_root() : is_first_task()) status = complain(current_error(), runs_python);
  }
  // If another process ended with a status first, mpirun would cut the root's output short.
  std::fflush(nullptr);
  return world && !world->is_root() ? 0 : status;
}

}  // namespace distop
