// The arguments and output of `lockstep convert`.
#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {
namespace {

/// Prints the notes as YAML comments of one line each, and then the config.
void print_conversion(const Json& result) {
  for (const auto& [key, note] : result.at("notes").items()) {
    const std::vector<std::string> lines = split_words(fmt::format("{}: {}", key, note.get<std::string>()), "\r\n");
    std::cout << fmt::format("# {}\n", fmt::join(lines, " "));
  }
  std::cout << to_yaml(result.at("config"));
}

}  // namespace

void add_convert(CLI::App& app, Invocation& invocation) {
  const auto path = std::make_shared<fs::path>();
  const auto gpus = std::make_shared<std::optional<int64_t>>();
  const auto run = [path, gpus, &invocation](const Context& context) {
    const Json result = convert_config(context, *path, *gpus);
    invocation.report(context, result, [&] { print_conversion(result); });
    return kDone;
  };
  CLI::App* command = invocation.add_command(app, "convert", "Print a lockstep config for one of another trainer",
                                             /*with_ranks=*/false, run);

  command->add_option("config", *path, "A config of HoVer-NeXt, CVNets, the Horovod BiT trainer or the Ray DETR script")
      ->required()
      ->type_name("FOREIGN_CONFIG");
  command
      ->add_option("--gpus", *gpus,
                   "The GPUs that it ran on, since its batch size is for each; 1, or for the DETR script 2")
      ->check(CLI::Range(1, 100'000));
}

}  // namespace lockstep::cli
