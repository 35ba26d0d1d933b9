// The YAML configs of the two trainers that this task replaces.
#pragma once

#include "train/converter.h"

namespace lockstep::classification {

/// Apple's CVNets, as AFFNet's main_train.py reads it.
void convert_cvnets(Converter& file);

/// The Horovod pretrain.py of "large-scale-pretraining-transfer".
void convert_horovod(Converter& file);

}  // namespace lockstep::classification
