# A small network with all three options: P-tensors of order 2 on the cycles, their 63 transfer maps between
# overlapping cycles, and the Schur layer. The data is that of zinc.yaml.
task: graph
data: {path: data/zinc12k.csv.gz}
model: {name: ptensors, width: 32, layers: 2, max_cycle: 8, second_order: true, cycle_to_cycle: true, schur: true}
loss: l1
optimizer: {lr: 3.0e-3}
train: {duration: 10 epochs, batch_size: 128}
