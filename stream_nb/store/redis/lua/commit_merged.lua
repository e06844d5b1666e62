-- A commit whose rows the client has merged, from those of the version with the stamp `request.parent`.
-- ARGV[3] names the rows for the log. Each later one is the arguments of one of `request.calls`:
-- an HMGET of keys that must be absent, or an HSET or HDEL.
-- A client that makes those calls itself, in a transaction, runs this twice: as `request.part` 'check' before
-- the transaction, and as 'write' inside it.
if not is_current() then return out_of_force() end

local function call(i)
  return redis.call(request.calls[i][1], KEY[request.calls[i][2]], cmsgpack.unpack(ARGV[3 + i]))
end

local function refusal(parent)
  local policy = not request.frees and unsafe_policy()
  if policy then return policy end
  if is_repeated() then return 'repeated' end
  if parent ~= request.parent then return 'overtaken' end
  if not holds(request.assumes) then return 'conflict' end
  for i, planned in ipairs(request.calls) do
    local found = planned[1] == 'HMGET' and call(i) or {}
    for at = 1, #found do
      if found[at] then return 'conflict' end
    end
  end
end

local began = clock()
local version, parent, time = read_state()
local refused = request.part ~= 'write' and refusal(parent)
if request.part == 'check' then
  if refused then return refused end
  changed_histograms(request.moves) -- a damaged one must fail before any write
  renew_turn(request.writer)
  return 'ready'
end

if not refused then
  local classes, histograms = changed_histograms(request.moves)
  for i, planned in ipairs(request.calls) do
    if planned[1] ~= 'HMGET' then call(i) end
  end
  for name, entries in pairs(request.writes) do put_many(name, entries[1], entries[2]) end
  put_many('histograms', classes, histograms)
  finish(version + 1, parent, time, ARGV[3], add_to_counters(request.counters))
end
give_up_turn(request.writer, began)
return refused or 'done'
