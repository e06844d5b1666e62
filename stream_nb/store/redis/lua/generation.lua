-- Starts, publishes or deletes a generation, or empties its change log.
local role = role_key()
if request.action == 'stage' then
  local policy = unsafe_policy()
  if policy then return policy end
  redis.call('SADD', KEY.generations, generation)
elseif request.action == 'publish' then
  if not is_writable() then return nil end
  if is_current() then return 'done' end
  if not request.replace and redis.call('EXISTS', KEY.own_role) == 1 then return 'conflict' end
  if role then redis.call('DEL', role) end
  if KEY.own_role == KEY.current then redis.call('DEL', unpack(ROLE_KEYS)) end
  redis.call('SET', KEY.own_role, generation)
elseif request.action == 'clear_log' then
  redis.call('UNLINK', KEY.log)
  redis.call('HDEL', KEY.state, 'log_start', 'log_bytes')
else
  if role and request.action == 'discard' then return 'conflict' end
  if role then redis.call('DEL', role) end
  redis.call('SREM', KEY.generations, generation)
  redis.call('UNLINK', unpack(KEYS, FIRST_TABLE))
end
return 'done'
