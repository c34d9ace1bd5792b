#include "comm/launcher.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/environment.hpp"
#include "core/error.hpp"

namespace distop {
namespace {

bool is_set(const char* name) { return !environment(name).empty(); }
long number_in(const char* name) { return std::strtol(environment(name).c_str(), nullptr, 10); }

// A batch script sees SLURM_NTASKS too, but it is not a job step: it has a job and no step.
long slurm_tasks() {
  if (is_set("SLURM_STEP_NUM_TASKS")) return number_in("SLURM_STEP_NUM_TASKS");
  const bool in_step = is_set("SLURM_STEP_ID") || is_set("SLURM_STEPID") ||
                       number_in("SLURM_PROCID") > 0 ||
                       (is_set("SLURM_PROCID") && !is_set("SLURM_JOB_ID"));
  return in_step ? number_in("SLURM_NTASKS") : 1;
}

std::string stream_of(const std::string& process, int stream) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/fd/{}", process, stream), ignored);
}

std::string parent_of(const std::string& process) {
  std::ifstream status("/proc/" + process + "/status");
  std::string word;
  while (status >> word && word != "PPid:") {
  }
  return status >> word ? word : "0";
}

}  // namespace

bool has_launcher() {
  return is_set("OMPI_COMM_WORLD_SIZE") || is_set("PMIX_RANK") || is_set("PMI_RANK") ||
         is_set("PMI_SIZE") || is_set("PMI_FD") || is_set("PMI_PORT") || is_set("ALPS_APP_PE") ||
         is_set("PALS_RANKID") || is_set("MV2_COMM_WORLD_RANK");
}

void require_connected(int world_size) {
  long tasks = slurm_tasks();
  for (const char* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE"}) {
    if (is_set(name)) tasks = number_in(name);
  }
  if (world_size > 1 || tasks <= 1) return;
  fail(Code::bad_value, "",
       "the launcher started {} tasks, but this one sees an MPI world of 1, so nothing would "
       "travel between them. Use the mpirun of the MPI that distop was built with, or "
       "srun --mpi=pmix.",
       tasks);
}

void require_connectable() {
  if (!has_launcher()) require_connected(1);
}

void skip_absent_fabrics() {
  const bool one_node =
      is_set("OMPI_COMM_WORLD_SIZE") &&
      environment("OMPI_COMM_WORLD_SIZE") == environment("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (!one_node || is_set("OMPI_MCA_pml") || is_set("OMPI_MCA_mtl")) return;
  for (const char* devices : {"/sys/class/infiniband", "/sys/class/cxi"}) {
    std::error_code absent;
    if (!std::filesystem::is_empty(devices, absent) && !absent) return;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread reads the environment yet
  setenv("OMPI_MCA_mtl", "^ofi,psm,psm2", 0);
}

std::vector<int> usable_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {0};
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

double machine_memory() {
  static const double bytes = [] {
    double least =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE));
    std::string group;
    std::getline(std::ifstream("/proc/self/cgroup"), group);
    std::vector<std::filesystem::path> files = {"/sys/fs/cgroup/memory.max",
                                                "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    for (std::filesystem::path own = group.starts_with("0::/") ? group.substr(4) : ""; !own.empty();
         own = own.parent_path()) {
      files.push_back("/sys/fs/cgroup" / own / "memory.max");
    }
    for (const auto& file : files) {
      if (double limit = 0; std::ifstream(file) >> limit) least = std::min(least, limit);
    }
    return least;
  }();
  return bytes;
}

double memory_left_by_ulimit() {
  static const double bytes = [] {
    std::array<double, 6> pages{};  // first all that is mapped, and last the data
    std::ifstream usage("/proc/self/statm");
    for (double& count : pages) usage >> count;
    const auto left = [](auto resource, double used_pages) {
      rlimit limit{};
      if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return HUGE_VAL;
      const double used = used_pages * static_cast<double>(sysconf(_SC_PAGE_SIZE));
      return std::max(static_cast<double>(limit.rlim_cur) - used, 0.0);
    };
    return std::min(left(RLIMIT_AS, pages.front()), left(RLIMIT_DATA, pages.back()));
  }();
  return bytes;
}

Words launcher_words(int processes) {
  if (processes == 1) return {};
  const bool is_open_mpi = is_set("OMPI_COMM_WORLD_SIZE");
  if (!is_open_mpi && slurm_tasks() > 1) return {"srun", "-n", std::to_string(processes)};
  Words words{"mpirun", "-np", std::to_string(processes)};
  if (environment("OMPI_MCA_mpi_oversubscribe") == "1") words.emplace_back("--oversubscribe");
  if (is_open_mpi && geteuid() == 0 && !is_set("OMPI_ALLOW_RUN_AS_ROOT"))
    words.emplace_back("--allow-run-as-root");
  return words;
}

bool reaches_terminal(int stream) {
  if (!has_launcher()) return isatty(stream) != 0;
  const std::string own = stream_of("self", stream);
  std::string process = parent_of("self");
  while (process != "0" && stream_of(process, stream) == own) process = parent_of(process);
  const std::string theirs = stream_of(process, stream);
  return theirs.starts_with("/dev/pts/") || theirs.starts_with("/dev/tty");
}

}  // namespace distop
