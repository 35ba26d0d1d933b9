// The configs of other trainers that `lockstep convert` reads. Each has a file of its own, and a row in formats.cpp.
#pragma once

#include "convert/converter.h"

namespace lockstep {

/// Recognises the format of a file, and converts it. `gpus` is how many the other trainer ran on, if the user has said.
Conversion convert_foreign_config(const fs::path& path, std::optional<int64_t> gpus);

/// The first half of that, without the search for keys that make no difference. Empty if the format is not known.
std::optional<Conversion> convert_keys(const Value& foreign, std::optional<int64_t> gpus);

/// The YAML of Apple's CVNets, as AFFNet's main_train.py reads it.
namespace cvnets_format {
void convert(Converter& file);
}

/// The YAML of the Horovod pretrain.py of "large-scale-pretraining-transfer".
namespace horovod_format {
void convert(Converter& file);
}

/// The hyperparameter JSON of the Ray script that trains DETR on borehole logs.
namespace detr_format {
void convert(Converter& file);
}

/// The TOML of HoVer-NeXt's own trainer.
namespace hover_next_format {
void convert(Converter& file);
}

}  // namespace lockstep
