#include "train/storage/weights_file.h"

#include "formats/safetensors.h"
#include "train/storage/format.h"

namespace lockstep {

WeightsFile WeightsFile::read(const fs::path& path) {
  auto [tensors, metadata] = read_safetensors(path);
  if (!metadata.contains("lockstep.format")) {
    throw InputError("{} was not written by lockstep, so it does not say what model it is", path.string());
  }
  try {
    require_known_format(Json::parse(metadata["lockstep.format"]), path.string());
    return {std::move(tensors),
            metadata["lockstep.weights"],
            Json::parse(metadata["lockstep.step"]),
            {Json::parse(metadata["lockstep.config"]), Json::parse(metadata["lockstep.data"]),
             metadata["lockstep.device"]}};
  } catch (const Json::exception&) {
    throw InputError("cannot read {}: its metadata is damaged", path.string());
  }
}

std::string WeightsFile::encode() const {
  return encode_safetensors({tensors,
                             {{"format", "pt"},
                              {"lockstep.format", std::to_string(kStorageFormat)},
                              {"lockstep.weights", kind},
                              {"lockstep.step", std::to_string(step)},
                              {"lockstep.config", to_text(run.config)},
                              {"lockstep.data", to_text(run.data)},
                              {"lockstep.device", run.device}}});
}

}  // namespace lockstep
