// The arguments and output of `lockstep predict`.
#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {

void add_predict(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<InferenceRequest>();
  const auto run = [request, &invocation](const Context& context) {
    const Json result = predict_with_model(context, *request);
    invocation.report(context, result, [&] {
      say("wrote {}: {}", result.at("predictions").get<std::string>(), counted(result.at("samples"), "sample"));
    });
    return kDone;
  };
  CLI::App* command = invocation.add_command(app, "predict", "Run a model on new data", /*with_ranks=*/true, run);

  const auto take_inputs = [request](const std::vector<std::string>& arguments) {
    sort_arguments(arguments, request->inputs, request->overrides);
    if (request->inputs.empty()) {
      throw InputError("command line: name at least one file, folder or archive to predict on");
    }
  };

  add_model_arguments(*command, *request);
  command
      ->add_option_function<std::vector<std::string>>("inputs", take_inputs,
                                                      "Files, folders or archives, and any KEY=VALUE overrides")
      ->required()
      ->type_name("INPUT");
  command->add_option("--ensemble", request->ensemble, "More models; write the mean and the spread of all")
      ->type_name("MODEL");
  command->add_flag("--embeddings", request->embeddings,
                    "Write embeddings.npy too, with a row for each of the table's");
  command->add_option("--out", request->out, "The folder for the results")->required()->type_name("DIR");
}

}  // namespace lockstep::cli
