-- Turns keep other commits out while a client merges rows. They only save work: a commit that loses its turn
-- is refused for its stamp. They live in the field `turns` of the state table, which is absent when idle:
--   holder, ends   the writer whose turn it is, and when that ends
--   queue          {writer, when its place lapses} for those who want a turn, in order of asking
--   owed           whether a small commit is waiting for this turn to end
--   pause          until when no turn begins, so that those small commits get through
local PLACE = 80000 -- microseconds for which a place in the queue is kept without asking again
local PAUSE = 8000 -- long enough for a small commit to ask again, from a few milliseconds away

local function clock()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

-- A time further ahead than a whole turn was written before the clock was set back, or by another server.
local function is_ahead(time, now) return time and now < time and time <= now + TURN_MICROSECONDS end

local function load_turns()
  local stored = redis.call('HGET', KEY.state, 'turns')
  return stored and cmsgpack.unpack(stored)
end

local function save_turns(turns) redis.call('HSET', KEY.state, 'turns', cmsgpack.pack(turns)) end

local function end_turn(turns, now)
  turns.holder, turns.ends, turns.pause, turns.owed = nil, nil, turns.owed and now + PAUSE or nil, nil
end

-- A turn runs from the holder's last sign of life, so a slow writer keeps it and a frozen one does not.
local function renew_turn(writer)
  local turns = load_turns()
  if not turns or turns.holder ~= writer then return false end
  turns.ends = clock() + TURN_MICROSECONDS
  save_turns(turns)
  return true
end

local function take_turn(writer)
  local turns, now = load_turns() or { queue = {} }, clock()
  if turns.holder == writer then return renew_turn(writer) end
  if turns.holder and not is_ahead(turns.ends, now) then end_turn(turns, now) end
  local queue, place = {}, nil
  for _, waiter in ipairs(turns.queue) do
    if waiter[1] == writer then place = #queue + 1 end
    if waiter[1] == writer or is_ahead(waiter[2], now) then queue[#queue + 1] = waiter end
  end
  place, turns.queue = place or #queue + 1, queue
  queue[place] = { writer, now + PLACE }
  if place == 1 and not turns.holder and not is_ahead(turns.pause, now) then
    table.remove(queue, 1)
    turns.holder, turns.ends = writer, now + TURN_MICROSECONDS
  end
  save_turns(turns)
  return turns.holder == writer
end

-- For a small commit. One that has run out of patience goes ahead, which spoils the turn, and so ends it.
local function must_wait(writer, is_patient)
  local turns = load_turns()
  if not (turns and turns.holder) then return false end
  local now = clock()
  local waits = is_patient and turns.holder ~= writer and is_ahead(turns.ends, now)
  if waits and turns.owed then return true end
  if waits then turns.owed = true else end_turn(turns, now) end
  save_turns(turns)
  return waits
end

-- `began` is when this script did. Nobody could ask again while it ran, so that time counts against no place.
local function give_up_turn(writer, began)
  local turns, now = load_turns(), clock()
  if not turns then return end
  if turns.holder == writer then end_turn(turns, now) end
  for _, waiter in ipairs(turns.queue) do waiter[2] = waiter[2] + now - began end
  if turns.holder or turns.queue[1] or is_ahead(turns.pause, now) then
    save_turns(turns)
  else
    redis.call('HDEL', KEY.state, 'turns')
  end
end
