-- `lua job.lua COUNT [KEPT]` compiles and runs so many random expressions, and keeps all or the last.
-- Their nesting gives Lua's parser a great many distinct stacks.
-- It ends without freeing anything.
local count, most_kept = ...
math.randomseed(1)
local forms = {"(%s or %s)", "{%s, key = %s}", "select(2, %s, %s)", "(function() return %s, %s end)()"}

local function expression(depth)
  if depth == 0 or math.random(5) == 1 then
    return ("'text %d'"):format(math.random(1000000))
  end
  return forms[math.random(#forms)]:format(expression(depth - 1), expression(depth - 1))
end

local kept = {}
for index = 1, tonumber(count) do
  local compiled = load("return " .. expression(6))
  kept[index % tonumber(most_kept or count)] = {compiled, compiled()}
end
os.exit(0, false)
