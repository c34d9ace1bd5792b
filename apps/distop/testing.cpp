#include <deque>

#include "comm/watchdog.hpp"
#include "commands.hpp"
#include "core/files.hpp"
#include "kernels/cpu/cpu.hpp"
#include "options.hpp"
#include "report/expect.hpp"
#include "search/discovery.hpp"
#include "search/search.hpp"
#include "search/space_of.hpp"
#include "selection.hpp"
#include "side_by_side.hpp"

namespace distop {
namespace {

// A comma within brackets or quotes belongs to a value.
Words assignments_in(const std::string& text) {
  Words words(1);
  int depth = 0;
  bool is_quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' && (i == 0 || text[i - 1] != '\\')) is_quoted = !is_quoted;
    if (!is_quoted && (c == '[' || c == '{' || c == '(')) ++depth;
    if (!is_quoted && (c == ']' || c == '}' || c == ')')) --depth;
    if ((c == ',' || c == ' ') && depth == 0 && !is_quoted) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

SearchOptions search_options(const Settings& settings) {
  SearchOptions options{
      .cases = settings.cases,
      .ranks = settings.ranks,
      .fixed = {},
      .seed = settings.seed,
      .timeout = settings.timeout,
      .seconds_to_shrink = settings.shrink.value_or(SearchOptions().seconds_to_shrink),
      .keep_going = settings.keep_going,
      .cuda = settings.backend == "cuda",
      .tf32 = settings.tf32 && settings.backend == "cuda"};
  for (const std::string& word : assignments_in(join(settings.sizes, ","))) {
    const std::size_t equals = word.find('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == word.size())
      fail(Code::bad_value, "", "--sizes takes NAME=VALUE with commas between, not \"{}\".", word);
    options.fixed[word.substr(0, equals)] = word.substr(equals + 1);
  }
  return options;
}

// A slip in a name would run other cases than were asked for.
void require_known_sizes(const SearchOptions& options, const std::vector<FoundSubject>& subjects) {
  std::set<std::string> known;
  for (const FoundSubject& subject : subjects) {
    if (!subject.declaration) return;  // its error comes first
    for (const std::string& name : fixable_names(*subject.declaration)) known.insert(name);
  }
  for (const auto& [name, value] : options.fixed) {
    if (known.contains(name)) continue;
    fail(Code::unknown_key, "", "--sizes: no subject draws \"{}\". {}", name,
         suggestion(name, words_of(known)));
  }
}

std::string rerun_command(const Settings& settings, const Outcome& outcome) {
  const Search& search = *outcome.search;
  const std::string& name = outcome.entry.name;
  Words words{settings.program, "test", name.starts_with('-') ? "./" + name : name};
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual = "") {
    if (value != usual) words.insert(words.end(), {flag, value});
  };
  const bool has_own_sizes = !search.sizes_to_rerun.empty();
  add("--sizes", join(has_own_sizes ? search.sizes_to_rerun : settings.sizes, ","));
  add("--seed", std::to_string(settings.seed));
  const Index cases = search.cases_to_rerun == 0 ? settings.cases : search.cases_to_rerun;
  if (cases > default_cases || !has_own_sizes)
    add("--cases", std::to_string(cases), std::to_string(default_cases));
  if (settings.ranks && !has_own_sizes) add("--ranks", std::to_string(*settings.ranks));
  add("--timeout", fmt::format("{:g}", settings.timeout),
      fmt::format("{:g}", SearchOptions().timeout));
  add("--python", settings.python);
  for (const std::string& module : settings.preload) add("--preload", module);
  for (const std::string& plugin : settings.plugins) add("--plugin", plugin);
  if (settings.backend == "cuda") add("--backend", settings.backend);
  if (settings.tf32) words.emplace_back("--tf32");
  if (settings.keep_going) words.emplace_back("--keep-going");
  if (settings.strict) words.emplace_back("--strict");
  for (std::string& word : words) word = shell_quoted(word);
  return join(words, " ");
}

Outcome test_subject(const FoundSubject& subject, const SearchOptions& options, Workers& workers) {
  const double start = now_in_seconds();
  Outcome outcome;
  outcome.entry = {
      .name = subject.name, .file = subject.place, .json = Json::object(), .error = {}};
  outcome.search.emplace();
  outcome.error = subject.error;
  try {
    const std::unique_ptr<Backend> backend = make_cpu_backend(1);
    if (subject.declaration) search({*subject.declaration, options, workers, *backend}, outcome);
  } catch (...) {
    outcome.error = current_error();
  }
  const bool names_op = subject.declaration && subject.declaration->op != nullptr;
  outcome.search->op = names_op ? subject.declaration->op->name : "function";
  outcome.seconds = now_in_seconds() - start;
  return outcome;
}

std::vector<FoundSubject> chosen_subjects(const Settings& settings, Selection& selection,
                                          Workers& workers) {
  std::vector<FoundSubject> subjects = find_subjects(settings.paths, workers);
  const Index found = std::ssize(subjects);
  // A file that cannot be imported may hold the very subject that a filter asks for.
  std::erase_if(subjects, [&](const FoundSubject& subject) {
    const std::string file = subject.name.substr(0, subject.name.rfind("::"));
    return !selection.takes(subject.name, "", file) && !subject.is_file;
  });
  if (subjects.empty()) {
    fail(Code::bad_value, "", "no subject was selected, of {}. --list shows their names.", found);
  }
  selection.warn_of_unmatched();
  return subjects;
}

int list_subjects(const std::vector<FoundSubject>& subjects) {
  std::string names;
  for (const FoundSubject& subject : subjects) {
    if (subject.is_file)
      fail(subject.error->code(), "", "{}: {}", subject.name, subject.error->what());
    names += printable(subject.name) + "\n";
  }
  write_file("-", names);
  return 0;
}

}  // namespace

int run_tests(const Settings& settings, World& world) {
  if (settings.paths.empty())
    fail(Code::bad_value, "", "nothing to do: give a Python file, or a folder with test_*.py.");
  require_outputs_elsewhere(settings, {});
  const SearchOptions options = search_options(settings);
  // JAX's devices are fixed when it starts, and a subject may ask for more than the default.
  constexpr Index spare_devices = 16;
  const PythonOptions python{.python = settings.python,
                             .threads = std::max(settings.threads, 1),
                             .devices = settings.ranks.value_or(spare_devices),
                             .cuda = options.cuda,
                             .preload = settings.preload};
  std::deque<Workers> jobs;  // each has its own
  Workers& workers = jobs.emplace_back(python, options.timeout);
  Selection selection(settings, world);
  std::vector<FoundSubject> subjects = chosen_subjects(settings, selection, workers);
  require_known_sizes(options, subjects);
  std::erase_if(subjects,
                [&](const FoundSubject& each) { return !selection.is_in_shard(each.name); });
  if (settings.list) return list_subjects(subjects);

  Totals totals = totals_at_start(settings);
  totals.backend = options.cuda ? "cuda" : "cpu";
  totals.device = workers.python();
  const ReportSettings reports = report_settings(settings);
  Reporter reporter(reports, totals, std::ssize(subjects));
  const Watchdog watchdog(
      world, nullptr, HUGE_VAL, [&](const Error& reason) { reporter.finish(reason.what()); },
      [&] { reporter.checkpoint(); });
  while (std::ssize(jobs) < std::min<Index>(settings.jobs, std::ssize(subjects)))
    jobs.emplace_back(python, options.timeout);
  const auto test = [&](Index job, Index number) {
    Outcome outcome = test_subject(subjects[number], options, jobs[job]);
    conclude(outcome, settings.strict);
    if (outcome.status != Status::passed) outcome.repro = rerun_command(settings, outcome);
    return record_of(outcome, reports, report_files(reports), totals);
  };
  const auto report = [&](const Record& record) {
    if (!reporter.add(record) || !settings.fail_fast) return true;
    for (const Workers& job : jobs) job.interrupt();
    return false;
  };
  const Index reported = run_side_by_side(std::ssize(jobs), std::ssize(subjects), test, report);
  return reporter.finish(reported < std::ssize(subjects) ? "--fail-fast stopped it" : "");
}

}  // namespace distop
