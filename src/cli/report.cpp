// The arguments and output of `lockstep report`.
#include "cli/command.h"
#include "core/console.h"
#include "run/reporter.h"
#include "sweep/results.h"

namespace lockstep::cli {
namespace {

struct ReportRequest {
  fs::path folder;
  std::vector<std::string> overrides;
  bool upload = false;
};

ExitCode run_report(const Invocation& invocation, const Context& context, const ReportRequest& request) {
  const fs::path& folder = request.folder;
  if (!request.upload && !request.overrides.empty()) throw InputError("KEY=VALUE is for the track keys of --upload");

  const bool is_sweep = fs::exists(folder / sweep::kJournalName);
  if (is_sweep) {
    if (request.upload) throw InputError("--upload takes one run, such as {}", (folder / "trials/0").string());
    sweep::write_results(folder, /*running=*/false);
  } else {
    write_run_report(folder);
    if (request.upload) upload_run(folder, request.overrides);
  }

  const std::string page = folder / "report.html";
  invocation.report(context, {{"report", page}}, [&] { say("wrote {}", page); });
  return kDone;
}

}  // namespace

void add_report(CLI::App& app, Invocation& invocation) {
  const auto request = std::make_shared<ReportRequest>();
  const auto run = [request, &invocation](const Context& context) { return run_report(invocation, context, *request); };
  CLI::App* command =
      invocation.add_command(app, "report", "Write the report of a run or a sweep again, or send a run to its trackers",
                             /*with_ranks=*/false, run);

  command->add_option("folder", request->folder, "A run or a sweep")->required()->type_name("RUN_OR_SWEEP");
  command->add_option("overrides", request->overrides, "Keys of the track section")->type_name("KEY=VALUE");
  command->add_flag("--upload", request->upload,
                    "Send the run to MLflow or Weights & Biases, as its track section says");
}

}  // namespace lockstep::cli
