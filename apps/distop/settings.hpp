#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "core/text.hpp"

namespace distop {

// The command line, with the config file's defaults.
struct Settings {
  std::string program;
  std::string command = "run";
  std::string topic;  // of `distop ops`, `help` or `completion`
  bool version = false;
  Words idle_flags;  // those on the command line that its command has no use for

  std::string config;
  Words scenarios;
  std::string bare_word;  // one of them that stands where a command could
  std::string op;
  std::string shape;
  std::string partition;
  std::string placements;
  std::string to;
  std::string mesh;
  Words sets;  // with --mesh and --dtype
  Words plugins;
  bool hard = false;

  Words filters;
  Words excludes;
  Words names;
  std::string last_failed;
  Index shard = 1;
  Index shards = 1;
  bool list = false;
  bool fail_fast = false;

  std::string backend = "auto";
  std::string reference = "auto";
  std::optional<Index> tile;
  std::string inject;
  std::uint64_t seed = 0;
  int threads = 0;
  int jobs = 1;
  double timeout = 600;
  bool tf32 = false;
  bool no_cudnn = false;
  bool device_messages = false;
  bool no_fold = false;
  bool bench = false;
  bool strict = false;

  std::string json;
  std::string junit;
  std::string html;
  std::string trace;
  std::string dump;
  std::string baseline;
  bool print = false;
  std::string step;
  std::optional<Index> rank;
  std::string color = "auto";
  bool brief = false;
  bool quiet = false;
  int verbosity = 0;

  std::string against;
  Index cases = 1000;
  Words paths;  // these seven of `distop test`
  std::optional<Index> ranks;
  Words sizes;
  std::string python;
  Words preload;
  bool keep_going = false;
  std::optional<double> shrink;
  std::string out;
  std::optional<Index> search;
  std::optional<double> memory;
  double latency_us = 2;
  double bandwidth_gb = 10;
  double gflops = 100;
  double memory_gb = 20;
};

// A key of a config file, as a flag's name and its arguments.
struct ConfigValue {
  std::string key;
  Words words = {};
  bool is_boolean = false;
};
using ConfigValues = std::vector<ConfigValue>;

// Refuses bad usage. The config's values count for the flags that the command line lacks.
Settings parse_flags(const Words& arguments, const ConfigValues& config = {});

}  // namespace distop
