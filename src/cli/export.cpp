// The arguments and output of `lockstep export`.
#include "cli/command.h"
#include "core/console.h"
#include "core/text.h"

namespace lockstep::cli {

void add_export(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<InferenceRequest>();
  const auto backbone = std::make_shared<bool>();
  const auto run = [request, backbone, &invocation](const Context& context) {
    const Json result = export_model(context, *request, *backbone);
    invocation.report(context, result, [&] {
      say("wrote {}: {}; {} says how to use them", result.at("file").get<std::string>(),
          counted(result.at("tensors"), "tensor"), result.at("description").get<std::string>());
    });
    return kDone;
  };
  CLI::App* command = invocation.add_command(app, "export", "Write a model's weights as a plain state dict for PyTorch",
                                             /*with_ranks=*/false, run);

  add_model_arguments(*command, *request);
  command->add_option("--out", request->out, "A .safetensors file, or for torch.save a .pt or .pth file")
      ->required()
      ->type_name("FILE");
  command->add_flag("--backbone", *backbone, "Only the backbone of a detector or a segmenter, under its own names");
}

}  // namespace lockstep::cli
