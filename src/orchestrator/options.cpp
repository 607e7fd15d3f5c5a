#include "orchestrator/options.h"

#include <CLI/CLI.hpp>

#include <charconv>
#include <utility>

#include "filter/selection.h"
#include "model/limits.h"

namespace prof {
namespace {

using Words = std::vector<std::string>;

template <class Number>
Number parse_number(const std::string& option, const std::string& text, Number least, Number most) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most) return value;
  std::ostringstream message;
  message << option << " takes a " << (std::is_integral_v<Number> ? "whole " : "") << "number from " << least << " to "
          << most << ", not '" << text << "'.";
  throw std::invalid_argument(message.str());
}

/// Declares the options to CLI11, and turns their text into Options.
class Parser {
 public:
  Parser() {
    app_.footer(
        "Examples:\n"
        "  srun prof --communicator tcp --lockstep-kernel-launch -k regex:nccl -c 1 -o report ./app\n"
        "  prof --communicator shmem -k regex:nccl -c 1 -o report torchrun --nproc_per_node=2 app.py\n"
        "  prof --import report.prof-rep --page raw --csv");
    app_.set_version_flag("--version", "prof " PROF_VERSION);
    declare_ranks();
    declare_selection();
    declare_collection();
    declare_output();
  }

  Options parse(const Words& arguments) {
    options_.command_line = arguments;
    const auto [own_end, program_begin] = split(arguments);
    options_.program.assign(program_begin, arguments.end());
    try {
      app_.parse(Words(std::make_reverse_iterator(own_end), arguments.rend()));
    } catch (const CLI::CallForHelp&) {
      return {.help = app_.help()};
    } catch (const CLI::CallForVersion& version) {
      return {.help = std::string(version.what()) + "\n"};
    } catch (const CLI::ParseError& error) {
      throw std::invalid_argument(std::string(error.what()) + ". See prof --help.");
    }
    settle_communicator();
    check();
    return options_;
  }

 private:
  CLI::Option* value(const std::string& names, const char* type, const char* help,
                     const std::function<void(const std::string&)>& take) {
    return app_.add_option_function<std::string>(names, take, help)->type_name(type)->take_last()->group(group_);
  }

  void repeatable(const std::string& names, const char* type, const char* help, Words& words) {
    const auto take = [&words](const Words& given) {
      words = given;
      return true;
    };
    app_.add_option(names, take, help)->type_name(type)->take_all()->group(group_);
  }

  void flag(const std::string& names, const char* help, bool& target) {
    app_.add_flag_callback(
            names, [&target] { target = true; }, help)
        ->take_last()
        ->group(group_);
  }

  template <class Number, class Target>
  void number(const std::string& names, const char* help, Target& target, Number least, Number most) {
    const std::string shown = names.substr(0, names.find(','));
    value(names, std::is_integral_v<Number> ? "N" : "SECONDS", help,
          [&target, shown, least, most](const std::string& text) { target = parse_number(shown, text, least, most); });
  }

  void choice(const std::string& name, const char* help, const Words& choices,
              const std::function<void(size_t)>& take) {
    const std::string list = CLI::detail::join(choices, "|");
    value(name, list.c_str(), help, [=](const std::string& text) {
      const auto found = std::find(choices.begin(), choices.end(), text);
      if (found == choices.end()) throw std::invalid_argument(name + " takes " + list + ", not '" + text + "'.");
      take(static_cast<size_t>(found - choices.begin()));
    });
  }

  void declare_ranks() {
    constexpr double kWeek = 604800;
    group_ = "Ranks";
    Settings& settings = options_.settings;
    choice("--communicator", "shmem: one prof above all ranks of a node; tcp: several profs", {"none", "shmem", "tcp"},
           [this](size_t index) { options_.communicator = static_cast<CommunicatorKind>(index); });
    flag("--lockstep-kernel-launch", "Launch selected kernels together on all ranks", settings.lockstep);
    repeatable("--lockstep-nvtx-include", "EXPRESSION", "Gate only launches in these ranges",
               settings.lockstep_nvtx_include);
    repeatable("--lockstep-nvtx-exclude", "EXPRESSION", "Gate no launches in these ranges",
               settings.lockstep_nvtx_exclude);
    number("--lockstep-timeout", "Longest wait at a gate (60)", settings.lockstep_timeout_s, 0.001, kWeek);
    number("--communicator-timeout", "Longest wait for a peer to join or speak (120)", settings.communicator_timeout_s,
           0.5, kWeek);
    value("--communicator-tcp-hostname", "HOST", "The head's host (from the launcher)",
          [this](const std::string& host) { options_.tcp.host = host; });
    number("--communicator-tcp-port", "The head's port (from the launcher's job id)", options_.tcp.port, 1, 65535);
    number("--communicator-tcp-num-peers,--communicator-num-peers", "The number of profs (from the launcher)",
           options_.tcp.peers, 1, limits::kRanks);
    number("--communicator-shmem-num-peers", "The number of ranks (from the launcher)", options_.shmem_peers, 1,
           limits::kRanks);
  }

  void declare_selection() {
    group_ = "Selecting launches";
    Settings& settings = options_.settings;
    value("-k,--kernel-name", "NAME|regex:E", "By function name", [&settings](const std::string& name) {
      if (name.empty()) throw std::invalid_argument("-k needs a name.");
      settings.kernel_name = name;
    });
    number("-s,--launch-skip", "Skip this many on each rank", settings.launch_skip, uint64_t{0}, UINT64_MAX);
    number("-c,--launch-count", "Stop after this many results on each rank", settings.launch_count, uint64_t{1},
           UINT64_MAX);
    choice("--kill", "End the program when -c is reached", {"no", "yes", "off", "on", "0", "1"},
           [&settings](size_t index) { settings.kill = index % 2 == 1; });
    flag("--nvtx", "Allow the next two options", nvtx_);
    repeatable("--nvtx-include", "EXPRESSION", "Only launches in these ranges", settings.nvtx_include);
    repeatable("--nvtx-exclude", "EXPRESSION", "No launches in these ranges", settings.nvtx_exclude);
  }

  void declare_collection() {
    group_ = "What to collect";
    repeatable("--set", "NAME", "A set of sections (basic)", sets_);
    repeatable("--section", "ID", "One section", section_ids_);
    repeatable("--metrics", "A,B", "Metrics by name", metric_lists_);
    choice("--replay-mode", "How to get several passes",
           {"auto", "spread", "kernel", "application", "range", "app-range"}, [this](size_t index) {
             if (index < 2) return;
             options_.warnings.emplace_back(
                 "This release replays only by spread: each later launch of the same work carries the next pass.");
           });
    choice("--clock-control", "prof never changes clocks", {"none", "base", "boost", "force-boost", "reset"},
           [this](size_t index) {
             if (index == 0) return;
             options_.warnings.emplace_back(
                 "--clock-control has no effect: prof never changes GPU clocks. SM Frequency shows the clock that "
                 "applied.");
           });
  }

  void declare_output() {
    group_ = "Output";
    value("-o,--export", "NAME", "Write NAME.prof-rep; macros: %h %p %q{VARIABLE} %i %%",
          [this](const std::string& name) { options_.report = name; });
    flag("-f,--force-overwrite", "Replace an existing report", options_.force);
    repeatable("-i,--import", "FILE", "Read a report instead of running; repeat to join several", options_.imports);
    choice("--page", "What to print", {"details", "raw"},
           [this](size_t index) { options_.page = static_cast<Page>(index); });
    flag("--csv", "Print the page as CSV", options_.csv);
    flag("--json", "Print one JSON object a result", options_.json);
    flag("--dry-run", "Check the options and say what would run", options_.dry_run);
    flag("--doctor", "Check the driver, CUPTI, the counters and the rendezvous", options_.doctor);
  }

  /// Our options end at "--", or at the first word that is neither an option nor an option's value.
  std::pair<Words::const_iterator, Words::const_iterator> split(const Words& arguments) const {
    auto word = arguments.begin();
    for (; word != arguments.end() && word->size() > 1 && word->starts_with('-'); ++word) {
      if (*word == "--") return {word, word + 1};
      if (value_follows(*word) && word + 1 != arguments.end()) ++word;
    }
    return {word, word};
  }

  bool value_follows(const std::string& word) const {
    const auto takes_value = [&](const std::string& name) {
      const CLI::Option* option = app_.get_option_no_throw(name);
      if (option == nullptr) throw std::invalid_argument("Unknown option " + name + ". See prof --help.");
      return option->get_items_expected_min() > 0;
    };
    if (word.starts_with("--"))
      return takes_value(word.substr(0, word.find('='))) && word.find('=') == std::string::npos;
    for (size_t i = 1; i < word.size(); ++i) {
      if (takes_value({'-', word[i]})) return i + 1 == word.size();
    }
    return false;
  }

  void settle_communicator() {
    Settings& settings = options_.settings;
    CommunicatorKind& kind = options_.communicator;
    settings.lockstep =
        settings.lockstep || !settings.lockstep_nvtx_include.empty() || !settings.lockstep_nvtx_exclude.empty();
    const bool needs_peers = settings.lockstep || (options_.doctor && (detect_placement() || options_.tcp.peers));
    if (needs_peers && app_.count("--communicator") == 0) kind = CommunicatorKind::kTcp;
    if (settings.lockstep && kind == CommunicatorKind::kNone) {
      throw std::invalid_argument("Lockstep needs --communicator tcp or shmem, not none.");
    }
    settings.lockstep = settings.lockstep || kind == CommunicatorKind::kShmem;
    if (kind == CommunicatorKind::kShmem && !options_.shmem_peers)
      options_.shmem_peers = std::exchange(options_.tcp.peers, {});
    if (kind != CommunicatorKind::kTcp && (options_.tcp.host || options_.tcp.port || options_.tcp.peers)) {
      options_.warnings.emplace_back("The --communicator-tcp options have no effect without --communicator tcp.");
    }
    if (kind != CommunicatorKind::kShmem && std::exchange(options_.shmem_peers, {})) {
      options_.warnings.emplace_back("--communicator-shmem-num-peers has no effect without --communicator shmem.");
    }
  }

  void check() {
    Settings& settings = options_.settings;
    if (!nvtx_ && (!settings.nvtx_include.empty() || !settings.nvtx_exclude.empty())) {
      throw std::invalid_argument("--nvtx-include and --nvtx-exclude need --nvtx.");
    }
    [[maybe_unused]] const Selection well_formed(settings);
    for (const std::string& list : metric_lists_) {
      for (const std::string& word : CLI::detail::split(list, ',')) {
        const std::string metric = CLI::detail::trim_copy(word);
        if (metric.find("__") == std::string::npos || metric.find(':') != std::string::npos) {
          throw std::invalid_argument("--metrics takes names such as dram__bytes_read.sum, not '" + metric + "'.");
        }
        settings.named_metrics.push_back(metric);
      }
    }
    options_.sections = choose_sections(sets_, section_ids_, settings.named_metrics);
    settings.section_metrics = metrics_of(options_.sections);

    if (options_.csv && options_.json) throw std::invalid_argument("Give --csv or --json, not both.");
    if (settings.kill && !settings.launch_count) options_.warnings.emplace_back("--kill has no effect without -c.");
    if (options_.doctor && !(options_.program.empty() && options_.imports.empty())) {
      throw std::invalid_argument("--doctor takes no program or report.");
    }
    if (options_.imports.empty()) {
      if (options_.program.empty() && !options_.dry_run && !options_.doctor) {
        throw std::invalid_argument(
            "No program was given. Usage: prof [options] program [arguments]. See prof --help.");
      }
      return;
    }
    if (!options_.program.empty()) {
      throw std::invalid_argument("--import runs no program, but '" + options_.program.front() +
                                  "' was given. To join reports, repeat --import.");
    }
    for (const CLI::Option* option : app_.get_options()) {
      if (option->count() > 0 && option->get_group() != "Output") {
        options_.warnings.push_back(option->get_name() + " has no effect with --import.");
      }
    }
  }

  CLI::App app_{
      "Collects GPU hardware counters from every rank of a job.\n"
      "Usage: prof [options] program [arguments]",
      "prof"};
  std::string group_;
  Options options_;
  bool nvtx_ = false;
  Words sets_;
  Words section_ids_;
  Words metric_lists_;
};

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) { return Parser().parse(arguments); }

}  // namespace prof
