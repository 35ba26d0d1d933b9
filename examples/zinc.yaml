# The published P-tensor network for ZINC-12k (Hands, Sun and Kondor, 2024), with OGB's features.
# The data is a CSV with the columns smiles, penalized_logp and split.
task: graph
data: {path: data/zinc12k.csv.gz}
model: {name: ptensors, width: 128, layers: 4}
loss: l1
schedule: {name: plateau, factor: 0.5, patience: 60, stop_below: 1.0e-5}
train: {duration: 2000 epochs, batch_size: 256}
