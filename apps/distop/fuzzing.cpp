#include <filesystem>

#include "commands.hpp"
#include "core/files.hpp"
#include "fuzz/draw.hpp"
#include "fuzz/shrink.hpp"
#include "options.hpp"
#include "scenario/read.hpp"
#include "selection.hpp"

namespace distop {
namespace {

// Never over a file that is there, unless --out names it.
std::string file_for(const Settings& settings, Index number) {
  if (!settings.out.empty()) return settings.out;
  std::string path = fmt::format("fuzz-{}-{}.json", settings.seed, number);
  for (int copy = 2; std::filesystem::exists(path); ++copy)
    path = fmt::format("fuzz-{}-{}-{}.json", settings.seed, number, copy);
  return path;
}

// A case that could not be drawn has no JSON to be rerun from.
Words words_to_draw(const Settings& settings, const std::string& name, Index number) {
  Words words{"fuzz", "--cases", std::to_string(number), "--case", name};
  if (!settings.op.empty()) words.insert(words.end(), {"--op", settings.op});
  if (settings.hard) words.emplace_back("--hard");
  return words;
}

// On a GPU that is lost every candidate would fail. So the case that lost it is saved as it is.
void shrink(const Settings& settings, World& world, ReportedBatch& batch, Collector& collector,
            const Entry& failing, Status status, Index number) {
  const bool can_shrink = !batch.has_lost_device();
  Json smallest = shrink_case(failing.json, [&](const Json& candidate) {
    if (batch.has_lost_device()) return false;
    Outcome outcome =
        batch.attempt({failing.name, "", candidate, {}}, piped_source, /*observed=*/false);
    if (batch.has_lost_device()) {
      collector.print(fmt::format("Shrinking stops, since the GPU was lost in this case:\n{}\n",
                                  to_text(candidate)));
      return false;
    }
    return batch.agree_on_status(outcome) == status;
  });
  smallest["name"] = can_shrink ? failing.name + ", shrunk" : failing.name;
  std::string path;
  world.together([&] {
    if (!world.is_root()) return;
    path = file_for(settings, number);
    write_file(path, to_text(smallest) + "\n");
  });
  collector.print(fmt::format("{} {} {}:\n{}\n", failing.name,
                              can_shrink ? "shrinks to" : "is saved whole in", printable(path),
                              to_text(smallest)));
}

}  // namespace

int run_fuzz(const Settings& settings, World& world, Backend* backend) {
  if (!settings.scenarios.empty())
    fail(Code::bad_value, "", "fuzz draws its own cases, and takes no --scenario.");
  if (!settings.against.empty()) {
    fail(Code::bad_value, "",
         "fuzz runs distop's own ops, and cannot judge the results in {0}. For those use `distop "
         "check --against {0}`. To get random cases for your program, save them with `distop fuzz "
         "--list`, and --dump that file.",
         shell_quoted(settings.against));
  }
  const OpInfo* op = settings.op.empty() ? nullptr : &read_op(Node(Json(settings.op), ""));
  const Overrides overrides = read_overrides(settings);
  const auto name_of_case = [&](Index number) {
    return fmt::format("fuzz {}:{}", settings.seed, number);
  };
  Selection selection(settings, world);
  const auto is_taken = [&](Index number) {
    return selection.takes(name_of_case(number)) && selection.is_in_shard(name_of_case(number));
  };
  const auto draw = [&](Index number) {
    Entry entry = draw_entry(name_of_case(number), settings.seed, number, op, settings.hard);
    for (const auto& [path, value] : overrides) set_path(entry.json, path, value);
    return entry;
  };
  Index chosen = 0;
  Index taken = 0;
  for (Index number = 1; number <= settings.cases; ++number) {
    chosen += selection.takes(name_of_case(number)) ? 1 : 0;
    taken += is_taken(number) ? 1 : 0;
  }
  if (chosen == 0)
    fail(Code::bad_value, "", "no case was selected: the names are \"{}\" and so on.",
         name_of_case(1));
  if (world.is_root()) selection.warn_of_unmatched();
  if (settings.list) {
    if (!world.is_root()) return 0;
    // As a scenario file, so that the cases can be kept or planned.
    Words cases;
    std::optional<Error> first_error;
    for (Index number = 1; number <= settings.cases; ++number) {
      if (!is_taken(number)) continue;
      Entry entry = draw(number);
      entry.json["name"] = entry.name;
      if (!entry.error) cases.push_back(to_text(entry.json));
      if (!first_error) first_error = entry.error;
    }
    write_file("-", "[\n" + join(cases, ",\n") + "\n]\n");
    if (first_error) throw Error(*first_error);
    return 0;
  }

  world.from_root([&] {
    require_outputs_elsewhere(settings, {});
    return "";
  });
  Collector collector = start_reports(settings, world, backend, {.processes = world.size()}, taken);
  ReportedBatch batch = start_batch(settings, world, backend, collector);
  bool has_shrunk = false;
  Index position = 0;
  for (Index number = 1; number <= settings.cases && !batch.must_stop(); ++number) {
    if (!is_taken(number)) continue;
    Entry entry = draw(number);
    const Words source = entry.error ? words_to_draw(settings, entry.name, number) : piped_source;
    Outcome outcome = batch.attempt(std::move(entry), source);
    const Status status = batch.record(position, outcome, source);
    ++position;
    if (has_shrunk || !outcome.plan || !is_bad(status)) continue;
    shrink(settings, world, batch, collector, outcome.entry, status, number);
    has_shrunk = true;
  }
  batch.leave();
  return collector.finish();
}

}  // namespace distop
