procedure Demo is
   package Geo is
      type Vector is record
         X : Integer;
      end record;
      function "+" (A, B : Vector) return Vector;
   end Geo;

   package body Geo is
      function "+" (A, B : Vector) return Vector is
      begin
         return (X => A.X + B.X);
      end "+";
   end Geo;

   use Geo;
   Sum : Vector := (X => 0);
begin
   for Turn in 1 .. 1000 loop
      Sum := Sum + (X => 1);
   end loop;
end Demo;
