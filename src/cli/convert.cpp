#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {

void add_convert(CLI::App& app, Invocation& invocation) {
  const auto path = std::make_shared<fs::path>();
  CLI::App* command = invocation.add_command(
      app, "convert", "Print a lockstep config for one of another trainer", false,
      [path, &invocation](const Context& context) {
        const Json result = convert_config(context, *path);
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
  command->add_option("config", *path, "The TOML file of a HoVer-NeXt run")->required()->type_name("FOREIGN_CONFIG");
}

}  // namespace lockstep::cli
