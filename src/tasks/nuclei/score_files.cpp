#include "tasks/nuclei/score_files.h"

#include "core/threads.h"
#include "formats/arrays.h"
#include "tasks/nuclei/config.h"
#include "tasks/nuclei/data/maps.h"
#include "tasks/nuclei/scoring/metrics.h"

namespace lockstep::nuclei {
namespace {

/// The number of each tile's tissue. It comes from a types.npy in the same folder or, as in PanNuke, in the same one
/// under images/. Otherwise there is one tissue.
Tensor tissues_beside(const fs::path& truth, int64_t tiles) {
  const fs::path folder = fs::absolute(truth).parent_path();
  for (const fs::path& path : {folder / "types.npy", folder / "../../images" / folder.filename() / "types.npy"}) {
    if (!fs::exists(path)) continue;
    const auto names = naming(path.string(), [&] { return parse_npy(read_file(path)).texts; });
    if (std::ssize(names) != tiles)
      throw InputError("{} should name the tissue of each of {} tiles", path.string(), tiles);

    std::vector<int64_t> numbers(tiles);
    std::ranges::transform(names, numbers.begin(),
                           [&](const std::string& name) { return std::ranges::find(names, name) - names.begin(); });
    return at::tensor(numbers);
  }
  return at::zeros(tiles);
}

NpyRows open_stack_of_maps(const fs::path& path) {
  return naming(path.string(), [&] {
    NpyRows rows(File::on_disk(path, path.string()));
    if (rows.shape().size() == 4 && (rows.shape()[3] == 2 || rows.shape()[3] == 6)) return rows;
    throw InputError("it is {}, where [tiles, height, width, 2] of ids and classes is needed", rows.shape());
  });
}

Labelling read_tile_maps(const NpyRows& rows, int64_t tile) {
  return naming(fmt::format("{}[{}]", rows.file().name, tile), [&] { return labelling_of(rows[tile]); });
}

/// Those of `data.classes`, or else the numbers up to the greatest class in either file.
std::vector<std::string> classes_to_score(const NucleiDataConfig& options, const NpyRows& truth, const NpyRows& found) {
  std::vector<std::string> classes = options.classes ? *options.classes : std::vector<std::string>{"1"};
  for (int64_t i = 0; i < truth.shape()[0]; ++i) {
    const auto greatest_in = [&](const NpyRows& rows) {
      return std::ranges::max(read_tile_maps(rows, i).classes.values);
    };
    const auto greatest = static_cast<size_t>(std::max(greatest_in(truth), greatest_in(found)));

    if (options.classes && greatest > classes.size())
      options.classes.refuse(fmt::format("tile {} has the class {}", i, greatest));
    while (classes.size() < greatest) classes.push_back(std::to_string(classes.size() + 1));
  }
  return classes;
}

}  // namespace

Json score_map_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path) {
  const NucleiDataConfig options(root["data"]);
  const MatchingConfig matcher(root["eval"]);
  root.ledger().check();

  const NpyRows truth = open_stack_of_maps(truth_path);
  const NpyRows found = open_stack_of_maps(predictions_path);
  if (!std::equal(truth.shape().begin(), truth.shape().begin() + 3, found.shape().begin()))
    throw InputError("the truth is {}, but the predictions are {}", truth.shape(), found.shape());
  const std::vector<std::string> classes = classes_to_score(options, truth, found);

  std::vector<Tensor> tallies(truth.shape()[0]);
  parallel_each(std::ssize(tallies), usable_cores(), [&](int64_t i) {
    tallies[i] =
        tally(read_tile_maps(truth, i), read_tile_maps(found, i), static_cast<int32_t>(classes.size()), matcher);
  });
  return {{"samples", tallies.size()},
          {"metrics", score_tallies(at::stack(tallies), tissues_beside(truth_path, std::ssize(tallies)), classes)}};
}

}  // namespace lockstep::nuclei
