#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {

void add_convert(CLI::App& app, Invocation& invocation) {
  const auto path = std::make_shared<fs::path>();
  const auto gpus = std::make_shared<std::optional<int64_t>>();
  CLI::App* command = invocation.add_command(
      app, "convert", "Print a lockstep config for one of another trainer", false,
      [path, gpus, &invocation](const Context& context) {
        const Json result = convert_config(context, *path, *gpus);
        invocation.report(context, result, [&] {
          for (const auto& [key, note] : result.at("notes").items()) {
            std::cout << "# "
                      << fmt::format("{}",
                                     fmt::join(split_words(fmt::format("{}: {}", key, note.template get<std::string>()),
                                                           "\r\n"),
                                               " "))
                      << '\n';
          }
          std::cout << to_yaml(result.at("config"));
        });
        return kDone;
      });
  command->add_option("config", *path, "A config of HoVer-NeXt, CVNets, the Horovod BiT trainer or the Ray DETR script")
      ->required()
      ->type_name("FOREIGN_CONFIG");
  command
      ->add_option("--gpus", *gpus,
                   "The GPUs that it ran on, since its batch size is for each; 1, or for the DETR script 2")
      ->check(CLI::Range(1, 100'000));
}

}  // namespace lockstep::cli
