# Mutagenicity, from the TUDataset folder MUTAG. It has no split, so run data.fold=0 to 9 and average.
task: graph
data: {path: data/MUTAG, folds: 10}
model: {name: ptensors, width: 32, layers: 2, dropout: 0.2}
train: {duration: 50 epochs}
eval: {metric: accuracy}
