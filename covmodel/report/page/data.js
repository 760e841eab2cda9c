// The run's data, as packing.py wrote them. These files are joined into one module, in the order of document.py.

const ARRAYS = {
  uint8: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
};
const LENGTH_BYTES = 8;

async function unpack(base64) {
  const letters = atob(base64),
    bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  const buffer = await new Response(
    new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")),
  ).arrayBuffer();
  const length = new DataView(buffer).getUint32(0, true);
  const revive = (value) => {
    if (value?.constructor !== Object) return value;
    if (value.dtype) return new ARRAYS[value.dtype](buffer, LENGTH_BYTES + length + value.offset, value.length);
    if (value.codes) return Array.from(revive(value.codes), (code) => value.values[code]);
    return Object.fromEntries(Object.entries(value).map(([name, part]) => [name, revive(part)]));
  };
  return revive(JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, LENGTH_BYTES, length))));
}

const content = await unpack(document.getElementById("data").textContent);
const { run, totals, sweeps, samples, ploidy, calls, plots, targets, genes, blind, noCalls, omitted } = content;

const range = (stop, first = 0) => Array.from({ length: Math.max(stop - first, 0) }, (_, i) => first + i);
const allSamples = range(samples.sample.length),
  allCalls = range(calls.first.length);
const passes = (call) => calls.filter[call] === "PASS";

/** The last place in a sorted array that holds `value` or less. */
function placeOf(sorted, value) {
  let low = 0,
    high = sorted.length;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}

const decoder = new TextDecoder();

function targetAt(row) {
  const i = targets.rows ? placeOf(targets.rows, row) : row,
    start = targets.start[i],
    { offsets, letters } = targets.names;
  const name = decoder.decode(letters.subarray(offsets[i], offsets[i + 1]));
  return { name, start, end: start + targets.length[i] - 1, gene: placeOf(genes.first, row) };
}

const genesIn = (list) => list.split(",");
const geneName = (gene) => genesIn(genes.names[gene]).join(", ");
const rowsOf = (gene) => range(genes.stop[gene], genes.first[gene]);

const hasCopy = (sample, gene) => ploidy[genes.region[gene] * allSamples.length + sample] > 0;

/** `unit` is a target's row or a gene, as `blind.by` says. All of a failed sample is blind. */
function isBlind(sample, unit) {
  const byte = blind.bits[unit * Math.ceil(allSamples.length / 8) + (sample >> 3)];
  return Boolean(samples.failed[sample] || (byte >> (sample & 7)) & 1);
}
